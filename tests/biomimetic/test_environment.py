from pathlib import Path

import pytest

from biomem import Settings, SettingsError

CLEAN = "# mine\nBIOMEM_PATH=café/store\nGRADIENT_THRESHOLD_FULL=0.85\nBIOMEM_OFFLINE=true\n"


@pytest.mark.parametrize(
    "raw",
    [
        *(
            CLEAN.encode(name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
        ),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\n").replace("=", " = ").encode(),
        CLEAN.replace("\nB", "\nexport B").encode(),
        CLEAN.replace("=true", "=\xa0TRUE # for the train").lower().encode(),
        f"# BIOMEM_OFFLINE is for the train\n{CLEAN}".encode(),
        f"this line is: another program's\n{CLEAN}\x1a".encode(),
    ],
)
def test_a_dotenv_is_read_however_it_was_saved(raw, caplog):
    Path(".env").write_bytes(raw)
    settings = Settings()
    assert (settings.path, settings.gradient_threshold_full, settings.offline) == (Path("café/store"), 0.85, True)
    assert caplog.text == ""


def test_punctuation_inside_a_value_is_kept():
    Path(".env").write_text("BIOMEM_PATH=Zoë’s “best”\xa0store", encoding="utf-8")
    assert Settings().path == Path("Zoë’s “best”\xa0store")


@pytest.mark.parametrize(
    "line",
    [
        *("BIOMEM_API_KEY: hunter2", 'BIOMEM_API_KEY="hunter2', "BIOMEM_API_KEY", "BIOMEM_API_KEY=“hunter2”"),
        *("set BIOMEM_API_KEY=hunter2", "$env:BIOMEM_API_KEY='hunter2'", "\ufeffBIOMEM_API_KEY=hunter2"),
    ],
)
def test_a_line_of_ours_that_cannot_be_read_is_named_without_its_value(line):
    Path(".env").write_text(f"A=1\n\n{line}\n", encoding="utf-8")
    with pytest.raises(SettingsError, match=r"line 3 of .*BIOMEM_API_KEY=value") as raised:
        Settings()
    assert "hunter2" not in str(raised.value)
