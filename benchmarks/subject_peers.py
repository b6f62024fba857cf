"""The peers for cutting out a subject, and the usual protocol for counting clicks."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

MOST_CLICKS = 20
Points = list[tuple[int, int]]
Answer = Callable[[Points, Points], np.ndarray]
"""From the points inside and outside the subject to its mask."""


def photos(folder: Path, every: int = 1) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each photo's name, pixels and true mask."""
    for path in sorted((folder / "images").iterdir())[::every]:
        truth = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png").convert("L"))
        yield path.stem, np.asarray(Image.open(path).convert("RGB")), truth > truth.max() / 2


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    return np.count_nonzero(mask & truth) / max(np.count_nonzero(mask | truth), 1)


def tight_box(truth: np.ndarray) -> tuple[int, int, int, int]:
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))
    return x, y, x + width, y + height


def middle_of_largest_error(mask: np.ndarray, truth: np.ndarray) -> tuple[int, int]:
    """The wrong pixel that is farthest from its error's rim (Xu et al., CVPR 2016)."""
    missed, extra = (
        cv2.distanceTransform(np.pad(wrong, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        for wrong in (truth & ~mask, mask & ~truth)
    )
    y, x = np.unravel_index(np.maximum(missed, extra).argmax(), truth.shape)
    return int(x), int(y)


def click_until(answer: Answer, truth: np.ndarray, goal: float) -> list[float]:
    """The IoU after each click, starting from an empty mask."""
    mask, inside, outside, scores = np.zeros_like(truth), [], [], []
    while len(scores) < MOST_CLICKS and not (scores and scores[-1] >= goal):
        x, y = middle_of_largest_error(mask, truth)
        (inside if truth[y, x] else outside).append((x, y))
        mask = answer(inside, outside)
        scores.append(iou(mask, truth))
    return scores


def grabcut(rgb: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    height, width, _ = rgb.shape
    # GrabCut needs some background outside the box.
    left, top, right, bottom = max(box[0], 1), max(box[1], 1), min(box[2], width - 1), min(box[3], height - 1)
    marks = np.zeros((height, width), np.uint8)
    cv2.grabCut(rgb, marks, (left, top, right - left, bottom - top), None, None, 5, cv2.GC_INIT_WITH_RECT)
    return (marks == cv2.GC_FGD) | (marks == cv2.GC_PR_FGD)


class Sam:
    """SAM 2.1 tiny, used as its authors advise.

    A photo is encoded once. The first click takes the best rated of three masks, and later ones are also
    given the previous mask.
    """

    def __init__(self) -> None:
        from transformers import Sam2Model

        self.model = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").eval().requires_grad_(False)

    def on(self, rgb: np.ndarray) -> Answer:
        import torch
        from torch.nn.functional import interpolate

        height, width, _ = rgb.shape
        seen = np.asarray(Image.fromarray(rgb).resize((1024, 1024), Image.Resampling.BILINEAR)) / 255
        seen = (seen - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        embeddings = self.model.get_image_embeddings(torch.tensor(seen).float().permute(2, 0, 1)[None])
        previous = None

        def answer(inside: Points, outside: Points) -> np.ndarray:
            nonlocal previous
            found = self.model(
                image_embeddings=embeddings,
                input_points=torch.tensor([[inside + outside]]) * torch.tensor([1024 / width, 1024 / height]),
                input_labels=torch.tensor([[[1] * len(inside) + [0] * len(outside)]]),
                input_masks=previous,
                multimask_output=previous is None,
            )
            previous = found.pred_masks[:, :, found.iou_scores.argmax()].clamp(-32, 32)
            return interpolate(previous, (height, width), mode="bilinear")[0, 0].numpy() > 0

        return answer
