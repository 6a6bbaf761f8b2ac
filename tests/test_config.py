import pytest

from otel_loop_guard import LoopGuard, LoopGuardSpanProcessor
from otel_loop_guard.cli import main
from otel_loop_guard.config import Settings
from tests.support.rig import Rig

TOML = """
max_calls = 10
stagnation_threshold = 5
error_threshold = false

[tools."get_*"]
ignore_args = ["note"]
max_wait = false
"""


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "guard.toml").write_text(TOML)
    return path


def test_a_keyword_beats_the_environment_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("OTEL_LOOP_GUARD_CONFIG", str(config))
    assert Settings({}).policy.max_calls == 10
    monkeypatch.setenv("OTEL_LOOP_GUARD_MAX_CALLS", "20")
    assert Settings({}).policy.max_calls == 20
    assert Settings({"max_calls": None}).policy.max_calls is None
    assert LoopGuard().summary().budget_remaining == 50


def test_options_of_one_tool_are_merged_across_sources(config, monkeypatch):
    monkeypatch.setenv("OTEL_LOOP_GUARD_TOOLS", '{"get_*" = {wait = true}}')
    options = Settings({"config": config, "tools": {"get_page": {"stagnation_threshold": 9}}}).policy.for_tool(
        "get_page"
    )
    assert (options.ignore_args, options.wait, options.stagnation_threshold) == (["note"], True, 9)
    assert (options.max_wait, options.error_threshold) == (None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_changes_the_verdict(config, encoding):
    config.write_text(TOML, encoding=encoding, newline="\r\n")
    rig = Rig(config=config)
    with rig.agent():
        rig.turns(4)
        assert rig.codes() == []
        rig.turns(1)
        assert rig.codes() == ["STAGNANT_RESULT"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_call = 3", "unknown option 'max_call'; did you mean 'max_calls'"),
        ("[tools.search]\nignore_arg = []", "tools.\"search\".ignore_arg'; did you mean 'ignore_args'"),
        ('[tools.search]\nignore_args = "note"', "ignore_args must be a list of strings"),
        ("max_calls = 0", "max_calls must be 1 or more"),
        ("\nmax_calls 3", "line 2"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_the_file(config, text, words):
    config.write_text(text)
    with pytest.raises((TypeError, ValueError)) as raised:
        LoopGuardSpanProcessor(config=config)
    assert str(raised.value).startswith(f"{config}: ")
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("MAXCALLS", "3", "did you mean 'OTEL_LOOP_GUARD_MAX_CALLS'"),
        ("MAX_CALLS", "many", "OTEL_LOOP_GUARD_MAX_CALLS: max_calls must be an integer"),
        ("EVENTS", "some", "must be one of 'loops', 'all'"),
        ("CONFIG", "absent.toml", "absent.toml: cannot read the config file"),
    ],
)
def test_a_mistake_in_the_environment_is_named(monkeypatch, capsys, name, text, words):
    monkeypatch.setenv(f"OTEL_LOOP_GUARD_{name}", text)
    with pytest.raises((TypeError, ValueError), match=words):
        LoopGuardSpanProcessor()
    assert main(["demo"]) == 2
    assert words in capsys.readouterr().err


def test_a_mistake_in_a_flag_is_named(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--stagnation-threshold", "1"])
    assert "--stagnation-threshold: stagnation_threshold must be 2 or more" in capsys.readouterr().err
