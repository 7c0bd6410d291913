"""The endpoints, each declared beside its handler."""

from plugbay.server.endpoints import ENDPOINTS
from plugbay.server.routes import calls, devices, documents, gateway, governance, runs

__all__ = ["ENDPOINTS", "calls", "devices", "documents", "gateway", "governance", "runs"]
