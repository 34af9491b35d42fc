"""A call's document: what is stored of it (T2) and what it means (T3). Pure: no I/O, no clock."""

from stepwire.turnlog.interpretation.body import DocumentBody
from stepwire.turnlog.interpretation.derive import interpret
from stepwire.turnlog.interpretation.pointer import resolve
from stepwire.turnlog.interpretation.storage import prepare
from stepwire.turnlog.interpretation.transcription import summarise

__all__ = ["DocumentBody", "interpret", "prepare", "resolve", "summarise"]
