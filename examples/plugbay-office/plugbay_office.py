"""Once this is installed beside Plugbay, every host has its tool and keeps its policy."""

import calendar

from plugbay import Ask, Deny, ProviderTool, Request, Tool, hookimpl

_MONTH = {
    "type": "object",
    "properties": {"month": {"type": "string", "pattern": r"^[1-9]\d{3}-(0[1-9]|1[0-2])$"}},
    "required": ["month"],
    "additionalProperties": False,
}


def _workdays(request: Request) -> int:
    year, month = map(int, request.arguments["month"].split("-"))
    return sum(
        day > 0 for week in calendar.Calendar().monthdayscalendar(year, month) for day in week[:5]
    )


@hookimpl
def plugbay_tools() -> list[ProviderTool]:
    description = "Count the days from Monday to Friday in a month."
    tool = Tool("office/workdays", description=description, input=_MONTH)
    return [ProviderTool(tool, _workdays, outside_effects=False)]


@hookimpl
def plugbay_before_call(request: Request) -> Deny | Ask | None:
    if request.account != "guest" or request.risk == "low":
        return None
    return Deny("guests cannot do that") if request.risk == "high" else Ask("a guest asks")
