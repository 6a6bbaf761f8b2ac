import pytest

from otel_loop_guard.guard.masking import mask


def masked(text):
    return mask(text.encode())[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("failed at 2030-01-01T10:15:00.123Z", "failed at 2030-01-02T11:16:07.9Z"),
        ("[09:59:58] refused", "[10:00:03] refused"),
        ("1 failed in 0.98s", "1 failed in 12.4s"),
        ("timed out after 30012 ms", "timed out after 998 ms"),
        ("killed (pid 4242)", "killed (pid 977)"),
        ("request 3f2b8c1e-77aa-4b1c-9d2e-0a1b2c3d4e5f", "request 9a8b7c6d-1e2f-4a3b-8c4d-5e6f7a8b9c0d"),
        ('{"ok": false, "request_id": "r-1001"}', '{"ok": false, "request_id": "r-1002"}'),
        ("denied, attempt 3", "denied, attempt 14"),
    ],
)
def test_noise_is_masked(one, other):
    assert masked(one) == masked(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("41% done", "42% done"),
        ("3 failed in 1.2s", "2 failed in 1.2s"),
        ("30s remaining", "20s remaining"),
        ("ETA 00:42", "ETA 00:31"),
        ("copied 1048576 bytes", "copied 2097152 bytes"),
        ("wrote part_0001.csv", "wrote part_0002.csv"),
        ("paid 120", "paid 130"),
    ],
)
def test_progress_is_not(one, other):
    assert masked(one) != masked(other)
