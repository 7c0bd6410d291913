"""The two gates, and the pace."""

from dataclasses import dataclass

from plugbay_abi import ToolError
from plugbay_abi.shapes import FLAG

CHOICES = {
    "enabled": FLAG,
    "control": {"enum": ["off", "background", "follow"]},
    "pacing": {"enum": ["fast", "normal", "demo"]},
}


@dataclass(frozen=True)
class Settings:
    enabled: bool = True
    control: str = "follow"
    pacing: str = "normal"

    @property
    def controls_windows(self) -> bool:
        return self.enabled and self.control != "off"

    @property
    def follows(self) -> bool:
        """Whether the model's work opens windows and takes the focus."""
        return self.enabled and self.control == "follow"

    def refusal(self, only_looks: bool = False) -> ToolError | None:
        """With control off a model may still look at the windows. Without the flag it may not."""
        if self.controls_windows or (self.enabled and only_looks):
            return None
        what = "the model's control of windows is" if self.enabled else "the workbench tools are"
        hint = "Do not try again: only the person can change that, in the workbench's settings."
        return ToolError(f"{what} turned off", code="workbench_disabled", hint=hint)

    def check(self, only_looks: bool = False) -> None:
        if refusal := self.refusal(only_looks):
            raise refusal
