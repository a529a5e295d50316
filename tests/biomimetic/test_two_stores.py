import pytest

from biomem import Memory, Settings, SettingsError


def test_a_folder_beside_the_environments_database_is_refused_unless_one_is_chosen(open_memory, tmp_path, monkeypatch):
    open_memory(embedder="none").add("The kettle is blue.")
    monkeypatch.setenv("BIOMEM_DATABASE_URL", f"postgresql:///biomem?host={tmp_path}")
    with pytest.raises(SettingsError, match="BIOMEM_DATABASE_URL names another"):
        Memory(tmp_path / "store", embedder="none")
    with Memory(tmp_path / "store", embedder="none", settings=Settings(database_url=None)) as backup:
        assert backup.count() == 1
