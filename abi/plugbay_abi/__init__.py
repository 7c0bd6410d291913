"""What package code imports."""

from plugbay_abi.call import Call, Document, Store
from plugbay_abi.errors import Partial, ToolError
from plugbay_abi.keywords import Keywords

ABI = 1

__all__ = ["ABI", "Call", "Document", "Keywords", "Partial", "Store", "ToolError"]
