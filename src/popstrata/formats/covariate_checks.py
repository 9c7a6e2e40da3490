"""Whether covariates can be fitted beside the labels."""

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.covariate_coding import Covariates, Variable, design
from popstrata.formats.source import counted, some
from popstrata.genotypes import CASE, CONTROL, UNLABELLED
from popstrata_kernels.arrays import F64, I8, Bool

# The share of a column's spread that the others may leave unexplained. It allows for rounding in a sheet.
_COLLINEAR = 1e-4
_NEWTON_STEPS = 15
_CHOOSE = "choosing the others with --covar-name"


def check_covariates(covariates: Covariates, labels: I8, where: str) -> Covariates:
    """The design for those with a label and every covariate, without the levels that none of them has."""
    complete = covariates.complete
    used = complete & (labels != UNLABELLED)
    cases, controls = (int((labels[used] == label).sum()) for label in (CASE, CONTROL))
    if not cases or not controls:
        raise InputError(
            f"No {'control' if cases else 'case'} has every covariate in {where}. "
            f"Fill in the missing values, or leave out the covariates that lack them by {_CHOOSE}."
        )
    variables, is_case = [variable.among(used) for variable in _variables(covariates)], labels[used] == CASE
    those = f"the {counted(cases, 'case')} and {counted(controls, 'control')} who have every covariate"
    if constant := [v.name for v in variables if v.values[used].min() == v.values[used].max()]:
        raise InputError(
            f"In {where}, {some(constant, 20)} {'is' if len(constant) == 1 else 'are each'} constant among "
            f"{those}. Leave out what is constant by {_CHOOSE}."
        )
    checked = design(variables, complete)
    if len(checked.names) >= min(cases, controls):
        raise InputError(
            f"The covariates in {where} need {counted(len(checked.names), 'column')}, too many for {those}. "
            "There must be more cases, and more controls, than columns. Choose fewer with --covar-name."
        )
    for variable in variables:
        if _separates(variable, used, is_case):
            raise InputError(
                f"In {where}, {variable.name} is the label itself or tells cases from controls without fail, "
                f"which leaves nothing for loci to explain. Leave it out by {_CHOOSE}."
            )
    columns = checked.values[used]
    columns /= np.abs(columns).max(axis=0)  # so that squares cannot overflow
    columns -= columns.mean(axis=0)
    columns /= np.linalg.norm(columns, axis=0)
    owners = [variable.name for variable in variables for _ in variable.column_names]
    if dependent := _collinear(columns):
        *others, last = dict.fromkeys(owners[j] for j in dependent)
        raise InputError(
            f"In {where}, {last} is collinear with {some(others, 20) or 'the intercept'}: "
            f"{checked.names[dependent[-1]]} follows from {some([checked.names[j] for j in dependent[:-1]])} "
            f"among {those}. Leave one of them out by {_CHOOSE}."
        )
    if _separate_together(columns, is_case):
        raise InputError(
            f"In {where}, {some([v.name for v in variables], 20)} together tell cases from controls without "
            f"fail, which leaves nothing for loci to explain. Leave some out by {_CHOOSE}."
        )
    return checked


def _variables(covariates: Covariates) -> list[Variable]:
    """The covariates that a design was made from."""
    position = {name: j for j, name in enumerate(covariates.names)}
    found = {j: Variable(name, covariates.values[:, j]) for name, j in position.items()}
    constant = []
    for name, levels in covariates.levels.items():
        columns = [position[f"{name}={level}"] for level in levels[1:]]
        variable = Variable(name, covariates.values[:, columns] @ np.arange(1.0, len(levels)), levels)
        for j in columns:
            del found[j]
        if columns:
            found[columns[0]] = variable
        else:
            constant.append(variable)
    return [found[j] for j in sorted(found)] + constant


def _separates(variable: Variable, used: Bool, is_case: Bool) -> bool:
    cases, controls = variable.values[used][is_case], variable.values[used][~is_case]
    if variable.levels is not None:
        return not np.isin(cases, controls).any()
    return bool(cases.min() > controls.max() or cases.max() < controls.min())


def _collinear(columns: F64) -> list[int]:
    """The first of these centred unit columns that follows from earlier ones, after those that it needs."""
    r = np.asarray(np.linalg.qr(columns, mode="r"))
    for j in np.flatnonzero(np.abs(r.diagonal()) < _COLLINEAR).tolist():
        weights = np.linalg.solve(r[:j, :j], r[:j, j])
        return [*np.flatnonzero(np.abs(weights) > 10 * _COLLINEAR).tolist(), j]
    return []


def _separate_together(columns: F64, is_case: Bool) -> bool:
    """Whether a logistic regression comes to put every individual on the right side."""
    x = np.column_stack([np.full(len(columns), len(columns) ** -0.5), columns])
    sign, predictor = np.where(is_case, 1.0, -1.0), np.zeros(len(x))
    for _ in range(_NEWTON_STEPS):
        mean = np.tanh(predictor / 2)  # of the sign
        information = (x.T * (1 - mean**2)) @ x / 2 + 1e-12 * np.eye(x.shape[1])
        predictor += x @ np.linalg.solve(information, x.T @ (sign - mean))
        if (sign * predictor > 0).all():
            return True
    return False
