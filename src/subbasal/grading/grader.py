"""The identity under which readings are stored."""

from dataclasses import dataclass

from subbasal.study.records import ADJUDICATION
from subbasal.study.stack import get_reader_id


@dataclass(frozen=True)
class Grader:
    """A person who grades. All who are ``adjudicating`` share one set of readings."""

    name: str
    adjudicating: bool = False

    @property
    def reader_id(self) -> str:
        """The key of this grader's readings in a stack."""
        return ADJUDICATION if self.adjudicating else get_reader_id(self.name)
