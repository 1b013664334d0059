"""Weighted ridge regression in closed form, with leave-one-out predictions."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor


class Rows:
    """Inputs with their wanted outputs and weights. Their Gram matrix is computed only once."""

    def __init__(self, inputs: Tensor, outputs: Tensor, weights: Tensor | None = None) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.weights = inputs.new_ones(len(inputs)) if weights is None else weights

    @cached_property
    def gram(self) -> Tensor:
        return (self.inputs.T * self.weights) @ self.inputs

    @cached_property
    def moment(self) -> Tensor:
        return (self.inputs.T * self.weights) @ self.outputs


class Ridge:
    """Minimises each term's squared error times its factor, plus a penalty on leaving a start."""

    def __init__(self, terms: Sequence[tuple[float, Rows]], penalty: float) -> None:
        self.terms, self.penalty = terms, penalty
        gram = torch.zeros_like(terms[0][1].gram)
        for factor, rows in terms:
            gram.add_(rows.gram, alpha=factor)
        gram.diagonal().add_(penalty)
        self.cholesky = torch.linalg.cholesky(gram)

    def weights(self, start: Tensor) -> Tensor:
        moment = sum((factor * rows.moment for factor, rows in self.terms), self.penalty * start)
        return torch.cholesky_solve(moment, self.cholesky)

    def left_out_errors(self, rows: Rows, weights: Tensor) -> Tensor:
        """Return the error on each of these rows if it were left out. Their factor must be 1."""
        whitened = torch.linalg.solve_triangular(self.cholesky, rows.inputs.T, upper=False)
        leverage = rows.weights * whitened.square().sum(dim=0)
        errors: Tensor = (rows.inputs @ weights - rows.outputs) / (1 - leverage[:, None])
        return errors
