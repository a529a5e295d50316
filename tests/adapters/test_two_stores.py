import os
import subprocess
import sys


def test_a_stores_folder_and_a_database_together_are_refused(open_memory, tmp_path):
    open_memory(embedder="none").add("The kettle is blue.")
    command = [
        sys.executable,
        "-c",
        "from biomem.adapters.cli import main; exit(main())",
        "check",
        "--path",
        tmp_path / "store",
    ]
    environment = os.environ | {"BIOMEM_DATABASE_URL": f"postgresql:///biomem?host={tmp_path}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, "BIOMEM_DATABASE_URL names another" in done.stderr) == (1, True)
