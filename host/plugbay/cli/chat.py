"""`plugbay chat` and `chats`."""

import gc
import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import plugbay
from plugbay import Document, Host, PlugbayError
from plugbay.cli import asking, output, receipts
from plugbay.cli.shared import Exit, can_ask, json_option, open_host, out_options, scope_options
from plugbay.loop.kinds import on_track

if TYPE_CHECKING:
    from plugbay import CloudConversation, Conversation, Event, Receipt, Turn

_EXITS = {"completed": 0, "failed": Exit.FAILED, "waiting": Exit.PENDING, "stopped": Exit.CANCELLED}


@click.command()
@click.argument("message", required=False)
@click.option(
    "--model", help="openai:NAME, anthropic:NAME or gateway:NAME. [default: $PLUGBAY_MODEL]"
)
@click.option("--conversation", "-c", "id_", metavar="ID", help="Continue this one, or begin it.")
@click.option(
    "--resume", is_flag=True, help="Go on with no new message, as after `plugbay approve`."
)
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="Attach a file.",
)
@click.option(
    "--allow",
    multiple=True,
    type=click.Path(exists=True),
    help="Let the file tools use a folder or file.",
)
@click.option("--only", multiple=True, metavar="PACKAGE", help="Offer only these packages.")
@click.option("--system", default="", help="More instructions for the model.")
@click.option("--max-turns", type=click.IntRange(1), default=100, show_default=True)
@click.option("--device", metavar="NAME", help="On the cloud track, call another of your devices.")
@out_options
@scope_options
@json_option
def chat(
    message: str | None,
    id_: str | None,
    resume: bool,
    files: tuple[str, ...],
    allow: tuple[str, ...],
    only: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    track: str,
    device: str | None,
    **options: Any,
) -> None:
    """Talk with a model that can use the installed tools and skills, and the files you allow.

    With no MESSAGE it reads stdin or, on a terminal, goes on until Ctrl-D. Ctrl-C stops a run.
    """
    if resume and (message or files or not id_):
        raise click.UsageError("--resume takes --conversation, and no message or file.")
    host = open_host()
    if device and (track != "cloud" or allow):
        raise click.UsageError("--device takes --track cloud, and no --allow.")
    options |= {"device": device} if device else {}
    wanted = {*only, *(["files"] if allow else [])}
    conversation = on_track(track)(host, id_, only=wanted if only else None, **options)
    _check_model(conversation)
    if track == "cloud":
        _check_device(conversation, wanted)
    else:
        check_installed(host, only)
    for path in allow:
        host.files.allow(
            path, conversation=conversation.id, account=conversation.account, track=track
        )
    screen = _Screen(host, conversation, out, overwrite, as_json)
    if message is None and not resume and not os.isatty(0):
        message = sys.stdin.read(8 << 20)
    if message is not None or resume:
        sys.exit(screen.run_once(message, files))
    screen.converse(files)


def check_installed(host: Host, names: Iterable[str]) -> None:
    """So that a misspelt `--only` is an error, and does not quietly offer nothing."""
    for name in set(names) - {tool.partition("/")[0] for tool in host.tools()}:
        host.package(name)


def _check_model(conversation: "Conversation | CloudConversation") -> None:
    """So that its absence is said before anything is typed."""
    gc.disable()  # Importing an SDK makes thousands of classes, and no garbage.
    try:
        _ = conversation.model
    finally:
        gc.freeze()
        gc.enable()


def _check_device(conversation: Any, wanted: set[str]) -> None:
    device = conversation.device
    packages = {each["name"]: each["allowed"] for each in device["packages"]}
    for name in sorted(wanted):
        if name not in packages:
            hint = "Install it there, or serve it with `plugbay connect`."
            raise PlugbayError("unknown_package", f"the device does not serve {name}", hint)
        if not packages[name]:
            hint = f"Its admin can run `plugbay cloud allow {name}`."
            raise PlugbayError(
                "package_not_allowed", f"the organisation does not allow {name}", hint
            )
    if not wanted and (refused := [name for name in packages if not packages[name]]):
        output.say(
            f"The organisation does not allow: {receipts.listed(refused)}", err=True, dim=True
        )
    if not device["online"] and conversation._device:
        output.say(f"{device['name']} is offline, so calls will wait for it.", err=True)


def _prompt() -> str | None:
    try:
        while not (typed := str(click.prompt("you", prompt_suffix="> ", err=True))).strip():
            pass
    except click.Abort:
        return None
    return typed


class _Screen:
    """The model's text goes to stdout, and the rest to stderr."""

    def __init__(
        self,
        host: Host,
        conversation: "Conversation | CloudConversation",
        out: Path | None,
        overwrite: bool,
        as_json: bool,
    ) -> None:
        self._host, self._conversation = host, conversation
        self._out, self._overwrite, self._as_json = out, overwrite, as_json
        self._streamed = self._has_lost = False
        self._made = {document.sha256 for document in conversation.documents} if out else set()

    def run_once(self, message: str | None, files: tuple[str, ...]) -> int:
        """The exit code."""
        try:
            turn = self._run(message, files)
        except KeyboardInterrupt:
            output.say(f"\nconversation {self._conversation.id}: stopped", err=True, dim=True)
            raise
        return Exit.HOST if self._has_lost else _EXITS[turn.status]

    def converse(self, files: tuple[str, ...]) -> None:
        while (message := _prompt()) is not None:
            try:
                self._run(message, files)
            except click.Abort:
                output.say("A new message will cancel it.", err=True)
            except KeyboardInterrupt:
                output.say("\nStopped.", err=True, fg="red")
            files = ()

    def _run(self, message: str | None, files: tuple[str, ...]) -> "Turn":
        chat = self._conversation
        if message is None:
            for document in chat.documents if self._out else ():
                self._save(document)
            turn = chat.resume(on_event=self._show)
        else:
            turn = chat.send(message, files=files, on_event=self._show)
        while (pending := turn.pending) and can_ask() and self._may_answer(pending):
            answer = asking.answer_to(pending)
            turn = chat.answer(pending.id, answer, step=pending.step, on_event=self._show)
        self._end_line()
        if self._as_json:
            output.json_line({"conversation": chat.id} | turn.to_json())
        elif pending:
            output.say(self._how_to_go_on(pending), err=True)
        elif turn.error:
            output.say(str(turn.error), err=True, fg="red")
        run = getattr(chat, "run", None)
        cost = f", {run['credits']:,} credits" if run else ""
        output.say(f"conversation {chat.id}: {turn.status}{cost}", err=True, dim=True)
        return turn

    def _may_answer(self, pending: "Receipt") -> bool:
        if pending.track == "local" or pending.view:
            return True
        sign_in = plugbay.SignIn.require(self._host, self._conversation.account)
        return "approver" in sign_in.admission().roles

    def _how_to_go_on(self, pending: "Receipt") -> str:
        chat = self._conversation
        whose = f" --account {shlex.quote(chat.account)}" * (chat.account != "default")
        track = " --track cloud" * (chat.track == "cloud")
        again = f"`plugbay chat{track} -c {shlex.quote(chat.id)}{whose} --resume`"
        if track and not pending.view:
            approve = f"`plugbay cloud approve {pending.id}`"
            return f"It waits for an approver to run {approve}. Then run {again}."
        verb = f"{'cloud ' * bool(track)}{'answer' if pending.view else 'approve'}"
        return f"It waits for you: run `plugbay {verb} {pending.id}{whose}`, then {again}."

    def _show(self, event: "Event") -> None:
        if self._as_json:
            output.json_line(event.to_json())
        elif event.kind == "text":
            output.say(event.text, nl=False)
            self._streamed = True
        elif event.kind == "reply":
            if event.text and not self._streamed:
                output.say(event.text)
            self._end_line()
        elif event.kind == "compacted":
            output.say("The earlier messages were summarised for the model.", err=True, dim=True)
        elif event.call and event.kind != "progress":
            said = (
                f"> {event.call.name} {event.call.arguments}"
                if event.kind == "call"
                else f"  {event.text}"
            )
            output.say(
                output.visible(said[:200].replace("\n", " "), keep="") + "…" * (len(said) > 200),
                err=True,
                dim=True,
            )
        if event.receipt and event.receipt.documents and not self._out:
            output.say(f"  {receipts.how_to_save(event.receipt)}", err=True)
        for document in event.receipt.documents if event.receipt and self._out else ():
            self._save(document)

    def _save(self, document: Document) -> None:
        """It replaces only what this conversation made before, which the journal still has."""
        assert self._out is not None
        path = self._out / document.name
        try:
            there = receipts.digest_of(path)
            if there != document.sha256:
                document.save(self._out, overwrite=self._overwrite or there in self._made)
                output.say(f"  saved {path}", err=True)
            self._made.add(document.sha256)
        except OSError as error:
            self._has_lost = True
            hint = "Use --resume with another --out, or with --overwrite."
            output.say(f"not_saved: {error}. {hint}", err=True, fg="red")

    def _end_line(self) -> None:
        if self._streamed:
            output.say()
        self._streamed = False


@click.command()
@click.argument("id_", metavar="[ID]", required=False)
@click.option("--remove", is_flag=True, help="Erase its messages.")
@scope_options
@json_option
def chats(id_: str | None, remove: bool, track: str, account: str, as_json: bool) -> None:
    """List the conversations, or show or erase one."""
    host = open_host()
    if id_ is None:
        if remove:
            raise click.UsageError("--remove needs the ID of a conversation.")
        listed = on_track(track).all(host, account=account)
        if as_json:
            return output.json_line([each._asdict() for each in listed])
        rows = [
            (f"{each.time.astimezone():%Y-%m-%d %H:%M}", each.id, " ".join(each.title.split()))
            for each in listed
        ]
        return output.table(("Time", "Conversation", "Began with"), rows)
    conversation = on_track(track)(host, id_, account=account)
    if not (conversation.remove() if remove else (messages := conversation.messages)):
        raise PlugbayError("unknown_conversation", f"there is no conversation {id_!r}")
    if as_json:
        return output.json_line([] if remove else [message.to_json() for message in messages])
    for message in [] if remove else messages:
        output.say(f"{message.role}:", bold=True)
        calls = (f"> {call.name} {call.arguments}" for call in message.calls)
        output.say("\n".join(filter(None, (message.text, *calls))))
    return None
