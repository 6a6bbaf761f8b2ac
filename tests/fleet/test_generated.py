import pytest

from tests.fleet.tools import DASHBOARDS
from tests.support.programs import need_module


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # Older Grafana releases cannot import that format.
def test_the_committed_files_are_what_the_generator_writes():
    need_module("grafana_foundation_sdk")
    from dashboards.generator.files import render

    committed = [*DASHBOARDS.glob("grafana/*"), *DASHBOARDS.glob("prometheus/*.yaml")]
    assert {path.relative_to(DASHBOARDS).as_posix(): path.read_text() for path in committed} == render(), (
        "run: python -m dashboards.generator"
    )
