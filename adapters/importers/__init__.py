"""Bring chat histories and folders of notes into a memory, and write its notes out as Markdown."""

from biomem.adapters.importers._importing import import_path
from biomem.adapters.importers._markdown_export import export_markdown
from biomem.admin.imports._report import ImportReport, Skipped

__all__ = ["ImportReport", "Skipped", "export_markdown", "import_path"]
