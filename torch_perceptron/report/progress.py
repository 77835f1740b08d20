"""A progress bar that goes away when it is done, for a terminal or for a notebook."""

import html
import sys
import time


class TerminalBar:
    def __init__(self) -> None:
        from rich import console, progress

        columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
        self.bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
        self.task = self.bar.add_task("")
        self.bar.start()

    def show(self, what: str, done: float, total: float | None) -> None:
        self.bar.tasks[0].total = total  # `update` cannot go back to an unknown total
        self.bar.update(self.task, description=what, completed=done)

    def close(self) -> None:
        self.bar.stop()


class NotebookBar:
    """Plain HTML, since rich's bar would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self.place, self.due = display({"text/html": ""}, raw=True, display_id=True), 0.0

    def show(self, what: str, done: float, total: float | None) -> None:
        if total and time.monotonic() < self.due:
            return
        share = f' value="{done / total:.3f}"' if total else ""
        self.place.update(
            {"text/html": f"<progress{share}></progress> {html.escape(what)}"}, raw=True
        )
        self.due = time.monotonic() + 0.1

    def close(self) -> None:
        self.place.update({"text/html": ""}, raw=True)


Bar = TerminalBar | NotebookBar


def open_bar() -> Bar | None:
    """Logs and pipes get none."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return NotebookBar()
    return TerminalBar() if sys.stderr.isatty() else None
