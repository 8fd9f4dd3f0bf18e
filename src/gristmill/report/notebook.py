"""The short forms that notebooks show. They read no rows."""

from typing import TYPE_CHECKING

from gristmill.report.facts import dataset_outline, plan_outline
from gristmill.report.page import short_form
from gristmill.store.view import View

if TYPE_CHECKING:
    from gristmill.sampling.plans import Plan


def dataset_html(view: View) -> str:
    return short_form(dataset_outline(view))


def plan_html(plan: "Plan") -> str:
    return short_form(plan_outline(plan))
