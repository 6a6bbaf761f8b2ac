"""`serve` posts its loops, and keeps the URL out of its log and its pages."""

import pytest

from otel_loop_guard.cli import main
from tests.fleet.collector import start_serve
from tests.serve.client import ask, post
from tests.support.rig import wait_until
from tests.support.traces import FAILING, STUCK, protobuf, run
from tests.support.webhook import TOKEN, Endpoint


def test_it_posts_takes_a_new_url_and_posts_its_counts_when_it_stops(processes, tmp_path):
    config = tmp_path / "guard.toml"

    def reload(url, words):
        config.write_text(f'webhook_url = "{url}"')
        wait_until(lambda: words in server.log.read_text())

    with Endpoint() as first, Endpoint() as second:
        config.write_text(f'webhook_url = "{first.url}"')
        server = start_serve(processes, "--settle", "0", "--config", config, env={"no_proxy": "127.0.0.1"})
        post(server, protobuf(run(1, STUCK)))
        wait_until(first.tools)
        reload(f"htps://{TOKEN}", "webhook_url must be")
        reload(second.url, "which changes webhook_url")
        post(server, protobuf(run(2, FAILING) + run(3, FAILING)))
        wait_until(second.tools)
        shown = ask(server.http, "GET", "/loops").body + ask(server.metrics, "GET", "/metrics").body
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert (first.tools(), second.tools(), second.counts()) == (["search"], ["fetch"], [1])
    assert TOKEN not in server.log.read_text() + shown.decode()


@pytest.mark.parametrize("line", ["serve --webhook {}", "--webhook-url {} serve", "serve --webhook-url x{}"])
def test_a_wrong_command_line_is_refused_without_quoting_the_url(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.format(f"https://hooks.test/{TOKEN}").split())
    printed = capsys.readouterr().err
    assert "error:" in printed
    assert TOKEN not in printed
