"""The WORKLOAD options, declared once for every command that takes them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _option(metavar: str, text: str, default: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=f"{text}  [default: {default}]" if default else text)


_DATA_HELP = "A data file or folder; mnist, fashion-mnist, chembl346 or cifar10; or a synthetic-* set."

DataOption = Annotated[str | None, _option("NAME|PATH", _DATA_HELP)]
LabelsOption = Annotated[str | None, _option("PATH", "A file of labels, or a target matrix.")]
TargetOption = Annotated[str | None, _option("COLUMN", "The column(s) to predict, by name or number.")]

# An option left out is None, so that its default comes from Workload alone.
_OPTIONS = {
    "data": Annotated[str | None, _option("NAME|PATH", _DATA_HELP, "synthetic-mnist")],
    "labels": LabelsOption,
    "target": TargetOption,
    "task": Annotated[str | None, _option("TASK", "classification or regression.", "from the targets")],
    "hidden": Annotated[str | None, _option("WIDTHS|none", "The hidden layers' widths.", "100,100,100")],
    "optimizer": Annotated[
        str | None, _option("NAME", "sgd, momentum, nesterov, adagrad, adadelta, rmsprop or adam.", "adam")
    ],
    "lr": Annotated[float | None, _option("RATE", "The learning rate.", "0.001")],
    "l2": Annotated[float | None, _option("PENALTY", "The L2 penalty.", "0.0")],
    "batch": Annotated[int | None, _option("ROWS", "New rows in a step.", "128")],
    "seed": Annotated[int | None, _option("N", "Seeds the weights and the order of rows.", "0")],
}


def with_workload(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter ``workload`` with the WORKLOAD options, and call it with their record."""
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        keyword = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if name == "workload":
            parameters += [keyword.replace(name=n, annotation=a, default=None) for n, a in _OPTIONS.items()]
        else:
            parameters.append(keyword.replace(annotation=_resolve(parameter.annotation, command)))

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from cachefit.data.workload import Workload

        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        if "hidden" in given:
            linear = given["hidden"].strip().lower() == "none"
            given["hidden"] = () if linear else whole_numbers(given["hidden"], "--hidden")
        for name in given.keys() & {"optimizer", "task"}:
            given[name] = given[name].lower()
        command(workload=Workload(**given), **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _resolve(annotation: Any, command: Callable[..., None]) -> Any:
    # One at a time: `Workload` itself is imported for type checkers only, and would not resolve.
    return eval(annotation, command.__globals__) if isinstance(annotation, str) else annotation


def whole_numbers(text: str, option: str) -> tuple[int, ...]:
    """The numbers in an option's value, such as ``0,128,256``."""
    try:
        return tuple(int(part) for part in text.strip().removesuffix(",").split(","))
    except ValueError:
        raise ValueError(f"{option} takes whole numbers with commas between, not {text!r}") from None
