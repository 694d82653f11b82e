"""The formula language: text → allow-listed tree → derivatives → vectorised function. No text is run as code."""

from driftfit.core.formulas.evaluation import Evaluator, Values, evaluator, require_defined
from driftfit.core.formulas.formula import Formula, parse
from driftfit.core.formulas.parser import quote
from driftfit.core.formulas.tree import Node, walk

__all__ = ["Evaluator", "Formula", "Node", "Values", "evaluator", "parse", "quote", "require_defined", "walk"]
