"""What a completed model call costs, a credit for each token, and the ledger that has it."""

import secrets
from typing import NamedTuple

import orjson

from plugbay.models import Message, Prompt, Reply, Usage, estimate_tokens
from plugbay.server import accounts, audit
from plugbay.server.accounts import Account
from plugbay.server.engine import Reader, Transaction
from plugbay.server.refusals import RequestError
from plugbay.server.store import Store, now


class Entry(NamedTuple):
    """A `credit` from an administrator, or the `charge` for the model call `id`."""

    account: str
    kind: str
    id: str
    created: str
    amount: int
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    estimated: bool = False
    run: str | None = None


def charge(account: str, model: str, prompt: Prompt, reply: Reply, run: str | None = None) -> Entry:
    """No real call has no tokens, so a count of zero is a missing one."""
    counted = (reply.usage or Usage(0, 0)).believed()
    usage = Usage(
        counted.input_tokens if counted.input_tokens > 0 else _estimate_input(prompt),
        counted.output_tokens if counted.output_tokens > 0 else estimate_tokens(reply.message),
    )
    is_estimated = usage != counted
    return Entry(account, "charge", prompt.id, now(), -sum(usage), model, *usage, is_estimated, run)


def enter(tx: Transaction, entry: Entry) -> None:
    """Once for each id."""
    sql = """INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO NOTHING RETURNING 1"""
    if tx.query(sql, *entry):
        sql = "UPDATE accounts SET balance = balance + ? WHERE name = ?"
        tx.write(sql, entry.amount, entry.account)


def give(store: Store, name: str, amount: int) -> Account:
    with store.transaction(accounts.find(store, name).name) as tx:
        enter(tx, Entry(name, "credit", secrets.token_hex(8), now(), amount))
        audit.record(store, tx, name, "account.credited", amount=amount)
        return accounts.find(tx, name)


def check(account: Account) -> None:
    if account.balance <= 0:
        message = f"the balance of {account.name} is {account.balance:,}"
        raise RequestError("no_credits", message, "Ask the server's administrator for more.")


def claim(store: Store, name: str, call_id: str) -> bool:
    """True once for each id, whatever becomes of its call."""
    sql = "INSERT INTO model_calls VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    with store.transaction(None) as tx:
        return bool(tx.query(sql, name, call_id, now()))


def ledger(store: Store, name: str | None = None) -> list[Entry]:
    where, values = accounts.only(store, name)
    sql = f"SELECT {', '.join(Entry._fields)} FROM ledger {where} ORDER BY created, id"
    entries = map(Entry._make, store.query(sql, *values))
    return [entry._replace(estimated=bool(entry.estimated)) for entry in entries]


def of_run(reader: Reader, name: str, run: str, since: str) -> int:
    """An erased run's id can be used again, so only from when this one began."""
    sql = "SELECT SUM(amount) FROM ledger WHERE account = ? AND run = ? AND created >= ?"
    return -int(reader.query(sql, name, run, since)[0][0] or 0)


def _estimate_input(prompt: Prompt) -> int:
    tools = (
        tool.name + tool.description + orjson.dumps(tool.schema).decode() for tool in prompt.tools
    )
    preamble = Message("user", prompt.system + "".join(tools))
    return sum(map(estimate_tokens, (preamble, *prompt.messages)))
