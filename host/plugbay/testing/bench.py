from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from plugbay import Host, Receipt

if TYPE_CHECKING:
    from plugbay.authoring.playing import Stage


class Bench:
    """The package under test, on one track of a real host, in an account of its own."""

    def __init__(self, host: Host, stage: "Stage") -> None:
        self.host = host
        self.package = host.package(stage.package["ref"])
        self.track, self.account = stage.track, stage.account
        self.receipts: list[Receipt] = []
        self._stage = stage
        self._scope: dict[str, Any] = {"track": self.track, "account": self.account}

    def call(
        self,
        tool: str,
        arguments: Any = None,
        *,
        approve: bool = True,
        answers: Iterable[dict[str, Any]] = (),
        **options: Any,
    ) -> Receipt:
        """`answers` go to its views in turn; with none left it stays pending. See `Host.call`."""
        tool = tool.removeprefix(f"{self.package.name}/")
        receipt = self.host.call(f"{self.package.ref}/{tool}", arguments, **self._scope, **options)
        return self._settle(receipt, approve, answers)

    def run(
        self,
        script: str,
        args: Iterable[str] = (),
        *,
        skill: str | None = None,
        approve: bool = True,
        **options: Any,
    ) -> Receipt:
        """`skill` is needed if there are several. See `Host.run`."""
        receipt = self.host.run(self._stage.skill(skill), script, args, **self._scope, **options)
        return self._settle(receipt, approve, ())

    @property
    def store(self) -> dict[str, Any]:
        return self._stage.store()

    def grant(self, name: str) -> None:
        """Such as `network=localhost:8080`, until the test ends."""
        self.host.grants.give(self.package.ref, name)

    def secret(self, name: str, value: str) -> None:
        self.host.secrets.set(self.package.ref, name, value, account=self.account)

    def close(self) -> None:
        if added := (self.host.package(self.package.ref).granted - self.package.granted).names():
            self.host.grants.revoke(self.package.ref, *added)

    def _settle(
        self, receipt: Receipt, approve: bool, answers: Iterable[dict[str, Any]]
    ) -> Receipt:
        __tracebackhide__ = True
        left, problem = list(answers), ""
        if receipt.status == "pending":
            last, _ = self._stage.settle(
                receipt.to_json(), approve, lambda _: left.pop(0) if left else None
            )
            receipt = self.host.receipt(receipt.id, **self._scope) or receipt
            if last["status"] != receipt.status:
                problem = f"an answer was refused: {last['error']['message']}"
        self.receipts.append(receipt)
        if problem or left:
            raise AssertionError(
                problem or f"the call is {receipt.status}, and never asked for {left}"
            )
        return receipt
