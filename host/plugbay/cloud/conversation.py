"""`plugbay.CloudConversation`."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime

from plugbay.calls import CallError, Document, Ended
from plugbay.cloud.client import Cloud
from plugbay.cloud.device import Device
from plugbay.cloud.link import PASSING, patiently, quote
from plugbay.cloud.sign_in import SignIn
from plugbay.cloud.watching import Watcher
from plugbay.dispatch.documents import DocumentSource
from plugbay.dispatch.inputs import Arguments
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.journal.transcripts import Listed
from plugbay.loop.conversation import OnEvent
from plugbay.loop.events import Turn
from plugbay.loop.ids import new_conversation_id, new_id
from plugbay.loop.messages import check_files, check_options, checked
from plugbay.models import Message, ModelError
from plugbay.relay import documents
from plugbay.relay.documents import Json

_GATEWAY = "gateway:"


class CloudConversation:
    """`Conversation`, kept and run by the server that `account` is signed in to.

    `model` is one of the server's, by default its first. During a run this host serves as the
    device, unless another `device` is named.
    """

    track = "cloud"

    def __init__(
        self,
        host: Host,
        id: str | None = None,
        *,
        model: str | None = None,
        account: str = "default",
        system: str = "",
        only: Collection[str] | None = None,
        max_turns: int = 100,
        device: str | None = None,
    ) -> None:
        check_options(only, max_turns)
        self.id = new_conversation_id() if id is None else id
        self.account = account
        self._host, self._device = host, device
        self._cloud = Cloud(host, account=account)
        self._path = f"conversations/{quote(self.id)}"
        preferred = os.environ.get("PLUGBAY_MODEL", "")
        model = model or (preferred if preferred.startswith(_GATEWAY) else None)
        if not isinstance(model, str | None):
            raise PlugbayError(
                "invalid_option", "on the cloud track, a model is one of the server's names"
            )
        options = {"model": model and model.removeprefix(_GATEWAY), "system": system}
        self._options: Json = {key: value for key, value in options.items() if value}
        self._options |= {"max_turns": max_turns} | ({} if only is None else {"only": [*only]})

    @staticmethod
    def all(host: Host, *, account: str = "default", limit: int = 50) -> list[Listed]:
        with Cloud(host, account=account) as cloud:
            found = cloud.request("GET", f"conversations?limit={limit:d}")["conversations"]
        return [
            Listed(each["id"], each["title"], datetime.fromisoformat(each["time"]))
            for each in found
        ]

    @property
    def model(self) -> str:
        served = SignIn.require(self._host, self.account).admission().models
        if (name := self._options.get("model", next(iter(served), ""))) not in served:
            hint = f"It has {', '.join(served) or 'none'}."
            raise ModelError("unknown_model", f"the server does not serve {name!r}", hint)
        return str(name)

    @property
    def messages(self) -> list[Message]:
        return [*map(Message.from_json, self._get(self._path).get("messages", ()))]

    @property
    def documents(self) -> list[Document]:
        found = self._get(self._path).get("documents", ())
        return [documents.from_json(entry, self._cloud.download) for entry in found]

    @property
    def run(self) -> Json | None:
        """Its last run, as the HTTP API shows it: with its `status` and its `credits`."""
        return self._get(f"{self._path}/run") or None

    @property
    def device(self) -> Json:
        """As the HTTP API shows it: whether it is `online`, and which `packages` are allowed."""
        with self._serving() as (named, _):
            listed: list[Json] = self._cloud.request("GET", "devices")["devices"]
        if len(found := [each for each in listed if named in (each["id"], each["name"])]) != 1:
            message = f"{len(found) or 'no'} devices of the account are called {named}"
            raise PlugbayError(
                "unknown_device", message, "`plugbay cloud devices` lists their ids."
            )
        return found[0]

    def send(
        self, text: str, *, files: Iterable[DocumentSource] | None = None, on_event: OnEvent = None
    ) -> Turn:
        said: Json = {"text": checked(text)}
        check_files(files)
        try:
            said["documents"] = self._cloud.send(files, self.id)
        except Ended as ended:
            raise PlugbayError(**vars(ended.error)) from None
        return self._follow(lambda device: self._begin(device, said), on_event)

    def answer(
        self, call_id: str, answer: Arguments, *, step: int | None = None, on_event: OnEvent = None
    ) -> Turn:
        def begin(device: str) -> Json:
            if not (run := self.run) or run["pending"] != call_id:
                raise PlugbayError(
                    "not_pending", f"this conversation does not wait for {call_id!r}"
                )
            self._cloud.post_answer(call_id, answer, step)
            return run

        return self._follow(begin, on_event)

    def resume(self, *, on_event: OnEvent = None) -> Turn:
        """Follow its run from where it last waited, or ask the model again if it ended early."""

        def begin(device: str) -> Json:
            run = self.run
            return (
                run
                if run and run["status"] not in ("stopped", "failed")
                else self._begin(device, {})
            )

        return self._follow(begin, on_event)

    def steer(self, text: str) -> bool:
        return self._to_run("messages", {"text": checked(text), "steers": True})

    def follow_up(self, text: str) -> bool:
        return self._to_run("messages", {"text": checked(text), "steers": False})

    def stop(self) -> None:
        self._to_run("stop", None)

    def remove(self) -> bool:
        """Stop it, and erase what the server has of it. The device's journal keeps its calls."""
        if not (run := self.run):
            return False
        if run["status"] in ("running", "waiting"):
            self.stop()
            self._follow(lambda device: run, None)
        self._cloud.request("DELETE", self._path)
        self._host.files._forget(self.account, self.track, self.id)
        return True

    def _begin(self, device: str, said: Json) -> Json:
        body = (
            {"id": new_id("run"), "conversation": self.id, "device": device} | self._options | said
        )
        run: Json = patiently(lambda: self._cloud.request("POST", "runs", body), 5)
        self._host.files._bind(self.account, self.track, self.id, run["uid"])
        return run

    def _follow(self, begin: Callable[[str], Json], on_event: OnEvent) -> Turn:
        with self._serving() as (device, check):
            watcher = Watcher(self._cloud, run := begin(device), on_event)
            try:
                return watcher.turn(check)
            except BaseException as error:  # Such as Ctrl-C, or a sign-out.
                with contextlib.suppress(PlugbayError):
                    if not (isinstance(error, PlugbayError) and error.code in PASSING):
                        self._cloud.request("POST", f"runs/{run['id']}/stop")
                        Watcher(self._cloud, run, None).turn(check)
                if isinstance(error, PlugbayError) and error.code == "stale_epoch":
                    return Turn("stopped", error=CallError(*error.args))
                raise

    @contextlib.contextmanager
    def _serving(self) -> Iterator[tuple[str, Callable[[], None]]]:
        if (sign_in := SignIn.require(self._host, self.account)) != self._cloud._sign_in:
            self._cloud = Cloud(sign_in, account=self.account)
        if self._device:
            yield self._device, lambda: None
        else:
            with Device.as_before(self._host, self.account, self._on_state) as device:
                yield device.id, device.check

    def _on_state(self, state: str) -> None:
        if state == "failed":
            self._cloud._link.hang_up()

    def _to_run(self, verb: str, body: Json | None) -> bool:
        run = self.run
        return bool(run and self._cloud.request("POST", f"runs/{run['id']}/{verb}", body)["done"])

    def _get(self, path: str) -> Json:
        try:
            return dict(patiently(lambda: self._cloud.request("GET", path), 5))
        except PlugbayError as error:
            if error.code != "unknown_conversation":
                raise
            return {}
