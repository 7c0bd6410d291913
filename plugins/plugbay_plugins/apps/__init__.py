"""The workbench's own apps. Each is a package, with the files of its window in `view/`."""

from plugbay import App, Host, PlugbayError


def offer(host: Host) -> list[App]:
    try:
        from plugbay_plugins.apps import files, flashcards, mindmap, note, pomodoro, qbank, todo
    except ModuleNotFoundError as error:
        raise PlugbayError.missing_extra("workbench", error) from None
    fixed = flashcards.APP, qbank.APP, pomodoro.APP
    return [note.APP, mindmap.APP, todo.APP, files.app(host), *fixed]
