"""Fit the subject's models: python training/subject.py DATA CACHE [--no-deep] [--hold-out].

It needs PyTorch, and takes a few minutes on one core. The prior is fitted first. The clustering's two models
are then fitted through its linear system, while a simulated user clicks on their mistakes. With --hold-out,
a third of the photos is kept back and scored, and no weights are written.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from subject_cases import Case, Target, boxed, clicked, load_cases, no_labels, scribbled

from acsfcm.methods.subject import clustering
from acsfcm.methods.subject.clustering import MLP, Seeds, State, SubjectNetworks
from acsfcm.methods.subject.nodes import factorise

WEIGHTS = Path(clustering.__file__).parent / "weights"
FOLDS = 3
PRIOR_STEPS, PRIOR_BATCH = 1500, 512
STEPS, BATCH, SESSIONS = 3500, 6, 120
MOST_CLICKS = 4


class Network(torch.nn.Module):
    """An MLP while it is being fitted. `rows` are typical inputs."""

    def __init__(self, rows: np.ndarray, *widths: int, dropout: float = 0) -> None:
        super().__init__()
        rows = torch.from_numpy(rows).float()
        self.mean, self.spread, self.dropout = rows.mean(0), rows.std(0) + 1e-3, dropout
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(*pair) for pair in pairwise((rows.shape[1], *widths))
        )

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        values = ((torch.from_numpy(rows).float() - self.mean) / self.spread).clip(-5, 5)
        if self.dropout:
            # One mask for a few rows, since drawing random numbers is most of the cost.
            kept = (torch.rand(32, values.shape[1]) > self.dropout) / (1 - self.dropout)
            values = (values.view(-1, *kept.shape) * kept).flatten(0, 1)
        for layer in self.layers[:-1]:
            values = layer(values).relu()
        return self.layers[-1](values)

    def exported(self) -> MLP:
        layers = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in self.layers]
        return MLP(self.mean.numpy(), self.spread.numpy(), layers)


def descend(networks: list[Network], steps: int, rate: float, decay: float, next_loss) -> None:
    parameters = [parameter for network in networks for parameter in network.parameters()]
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        next_loss().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        schedule.step()


def fit_prior(cases: list[Case], rng: np.random.Generator) -> MLP:
    cases = [case for case in cases if case.main]
    rows = np.vstack([case.saliency for case in cases])
    shares = np.concatenate([case.main.shares for case in cases])
    weights = np.concatenate([np.sqrt(case.nodes.areas, dtype=np.float64) for case in cases])
    batches = iter(rng.choice(len(rows), (PRIOR_STEPS, PRIOR_BATCH), p=weights / weights.sum()))
    network = Network(rows[::37], 64, 1, dropout=0.25)

    def next_loss() -> torch.Tensor:
        batch = next(batches)
        logits, truth = network(rows[batch])[:, 0], torch.from_numpy(shares[batch])
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, truth)

    descend([network], PRIOR_STEPS, 3e-3, 0.5, next_loss)
    return network.exported()


class Solve(torch.autograd.Function):
    """The clustering's linear system. It is symmetric, so its gradient takes one more solve."""

    @staticmethod
    def forward(context, ends, links, leaks, sources):
        context.ends, context.system = ends, factorise(ends, links.detach().numpy(), leaks.detach().numpy())
        context.solution = context.system.solve(sources.detach().numpy().astype(np.float64))
        return torch.from_numpy(context.solution).float()

    @staticmethod
    def backward(context, gradient):
        adjoint, solution = context.system.solve(gradient.numpy().astype(np.float64)), context.solution
        by_link = -(np.diff(adjoint[context.ends]) * np.diff(solution[context.ends]))[:, 0]
        return None, *(torch.from_numpy(part).float() for part in (by_link, -adjoint * solution, adjoint))


def iou(chosen, case: Case, target: Target):
    """For arrays or tensors. An empty target is matched by choosing nothing."""
    areas, shares = case.nodes.areas, target.shares
    if isinstance(chosen, torch.Tensor):
        areas, shares = torch.from_numpy(areas), torch.from_numpy(shares)
    both, slack = (areas * chosen * shares).sum(), 1e-4 if target.mask.any() else 0.3
    return (both + slack) / ((areas * (chosen + shares)).sum() - both + slack)


@dataclass
class Session:
    """A simulated user's work on one target, at one round of the clustering."""

    case: Case
    target: Target
    labels: Seeds
    clicks_left: int
    fixed: np.ndarray
    memberships: np.ndarray
    rounds_left: int

    @classmethod
    def given(
        cls, case: Case, target: Target, labels: Seeds, earlier: State | None, clicks: int
    ) -> "Session":
        fixed = clustering.hint_evidence(case.nodes, case.prior, labels, earlier)
        start = clustering.first_memberships(case.prior, labels, earlier)
        return cls(case, target, labels, clicks, fixed, start, clustering.ROUNDS)

    @classmethod
    def drawn(cls, cases: list[Case], rng: np.random.Generator) -> "Session":
        case = cases[rng.integers(len(cases))]
        is_main = case.main and (not case.others or rng.random() < 0.6)
        target = case.main if is_main else case.others[rng.integers(len(case.others))]
        labels = no_labels(case)
        way = rng.choice(["box", "strokes", "click", "none"], p=[0.3, 0.08, 0.4, 0.22])
        if not target.mask.any():
            return cls.given(case, target, labels, None, 0)
        if way == "box":
            # People draw boxes that are tight, or loose, or that cut off some of the main subject.
            least, most = rng.choice([(0, 0), (0, 0.25), (-0.25 * bool(is_main), 0.1)], p=[0.5, 0.25, 0.25])
            labels = boxed(case, target, rng.uniform(least, most, 4))
            target = replace(target, shares=target.shares * ~labels.background)
        elif way == "strokes":
            labels = scribbled(case, target, rng)
        if not labels.subject.any() and (way == "click" or not (is_main or way == "box")):
            labels = clicked(case, target, labels, labels.subject, rng.choice([1, 0.4]), rng)
            if labels is None:
                return cls.drawn(cases, rng)
        return cls.given(case, target, labels, None, MOST_CLICKS if way == "click" else 1)

    def evidence(self) -> np.ndarray:
        return np.hstack(
            [self.fixed, clustering.centre_evidence(self.case.nodes, self.labels, self.memberships)]
        )

    def after(self, memberships: np.ndarray, rng: np.random.Generator) -> "Session | None":
        if self.rounds_left > 1:
            return replace(self, memberships=memberships, rounds_left=self.rounds_left - 1)
        chosen = memberships > 0.5
        if not self.clicks_left or iou(chosen, self.case, self.target) > rng.uniform(0.85, 1):
            return None
        labels = clicked(self.case, self.target, self.labels, chosen, rng.choice([1, 0.5]), rng)
        if labels is None:
            return None
        is_first_point = labels.subject.any() and not self.labels.subject.any()
        earlier = None if is_first_point else State(self.labels, memberships)
        return Session.given(self.case, self.target, labels, earlier, self.clicks_left - 1)


def one_round(session: Session, linker: Network, judge: Network) -> torch.Tensor:
    """A round of `clustering.cluster`, with gradients."""
    nodes, most = session.case.nodes, clustering.LARGEST_LOGARITHM
    strengths = linker(clustering.link_features(nodes, session.case.prior))[:, 0].clip(-most, most).exp()
    unlike = torch.from_numpy(nodes.areas) * judge(session.evidence()).clip(-most, most).exp().T
    to_subject, to_background = (torch.from_numpy(held) for held in session.labels.held)
    links, leaks = torch.from_numpy(nodes.lengths) * strengths, unlike.sum(0) + to_subject + to_background
    return Solve.apply(nodes.ends, links, leaks, unlike[1] + to_subject).clip(1e-4, 1 - 1e-4)


def loss_of(memberships: torch.Tensor, session: Session) -> torch.Tensor:
    case, target = session.case, session.target
    errors = torch.nn.functional.binary_cross_entropy(
        memberships, torch.from_numpy(target.shares), reduction="none"
    )
    size = max(case.nodes.areas @ target.shares, 0.1)
    cross_entropy = errors @ torch.from_numpy(case.nodes.areas) / size
    loss = 1 - iou(torch.sigmoid(2 * memberships.logit()), case, target) + 0.15 * cross_entropy
    # A lone click on the main subject means all of it, though it might have been meant for a part.
    is_lone = session.labels.subject.sum() == 1 and not session.labels.background.any()
    is_part = case.name.startswith("scene") and is_lone and case.prior[session.labels.subject].max() > 0
    return loss * (0.15 if is_part else 1)


def fit_clustering(cases: list[Case], steps: int, rng: np.random.Generator) -> tuple[MLP, MLP]:
    sessions = [Session.drawn(cases, rng) for _ in range(SESSIONS)]
    borders = [clustering.link_features(session.case.nodes, session.case.prior) for session in sessions]
    linker = Network(np.vstack(borders), 24, 1)
    for index, session in enumerate(sessions):  # so that later clicks are among the typical inputs
        for _ in range(index % 4):
            sessions[index] = sessions[index].after(session.memberships, rng) or sessions[index]
    judge = Network(np.vstack([session.evidence() for session in sessions]), 64, 32, 2)
    torch.nn.init.constant_(linker.layers[-1].bias, -3)

    def next_loss() -> torch.Tensor:
        total = 0
        for index in rng.choice(SESSIONS, BATCH, replace=False):
            memberships = one_round(sessions[index], linker, judge)
            total += loss_of(memberships, sessions[index]) / BATCH
            sessions[index] = sessions[index].after(memberships.detach().numpy(), rng) or Session.drawn(
                cases, rng
            )
        return total

    descend([linker, judge], steps, 6e-3, 0.05, next_loss)
    return linker.exported(), judge.exported()


def print_scores(cases: list[Case], models: SubjectNetworks, rng: np.random.Generator) -> None:
    """On whole superpixels, with no closer look."""
    scores = []
    for case in cases:
        labels, target = no_labels(case), case.main
        found = [clustering.sigmoid(case.prior)]
        for given in (labels, boxed(case, target, np.zeros(4))):
            found.append(clustering.cluster(case.nodes, case.prior, given, None, models))
        state = None
        for _ in range(4):
            labels = (
                clicked(case, target, labels, found[-1] > 0.5 if state else labels.subject, 1, rng) or labels
            )
            found.append(clustering.cluster(case.nodes, case.prior, labels, state, models))
            state = State(labels, found[-1])
        scores.append([iou(memberships > 0.5, case, target) for memberships in found])
    print("IoU of the prior, no hint, a box, and 1 to 4 clicks:", np.mean(scores, axis=0).round(4))


def save(models: dict[str, MLP], path: Path) -> None:
    arrays = {}
    for name, model in models.items():
        arrays |= {f"{name}.mean": model.mean, f"{name}.spread": model.spread}
        arrays |= {f"{name}.{index}": layer.astype(np.float16) for index, layer in enumerate(model.layers)}
    np.savez_compressed(path, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--no-deep", dest="deep", action="store_false")
    parser.add_argument("--hold-out", action="store_true")
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng, cases = np.random.default_rng(0), load_cases(options.data, options.deep, options.cache)
    for fold in range(FOLDS):
        prior = fit_prior([case for case in cases if case.photo % FOLDS != fold], rng)
        for case in cases:
            if case.photo % FOLDS == fold:
                case.prior = prior(case.saliency)[:, 0]
    fitting = [case for case in cases if case.photo % FOLDS or not options.hold_out]
    models = SubjectNetworks(fit_prior(fitting, rng), *fit_clustering(fitting, options.steps, rng))
    if options.hold_out:
        print_scores([c for c in cases if c.photo % FOLDS == 0 and c.name.startswith("photo")], models, rng)
    else:
        save(models._asdict(), WEIGHTS / ("deep.npz" if options.deep else "plain.npz"))


if __name__ == "__main__":
    main()
