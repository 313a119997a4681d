"""The local engine, which runs stages in this process."""

from resladder.engines.local.engine import execute, forecast

__all__ = ["execute", "forecast"]
