"""What package code imports."""

from plugbay_abi.call import Call, Document, Store
from plugbay_abi.errors import Partial, ToolError
from plugbay_abi.keywords import Keywords
from plugbay_abi.views import Form, Table

ABI = 1

__all__ = ["ABI", "Call", "Document", "Form", "Keywords", "Partial", "Store", "Table", "ToolError"]
