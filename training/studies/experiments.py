"""Each study, on models that are already trained. Imagery is reduced four times."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from geotobacco.datasets.degradation import Degradation
from geotobacco.datasets.example import Example
from geotobacco.datasets.metrics import score
from geotobacco.models.engine import Engine, on_picture
from geotobacco.models.ensemble import Line
from geotobacco.weeds.fidelity import fidelity_on
from studies import output

SCALE = 4
ENSEMBLE = "ensemble"
_IOU = ("iou_soil", "iou_crop", "iou_weed", "miou")
Maps = dict[str, list[np.ndarray]]


@dataclass(frozen=True)
class Study:
    out: Path
    examples: Sequence[Example]
    pixel_size_m: float
    #: Each network by name. Those with a weight make up the ensemble.
    networks: Mapping[str, Engine]
    weights: Mapping[str, float]
    upscalers: Mapping[str, Engine]

    def maps(self, pictures: Sequence[np.ndarray], everyone: bool = False) -> Maps:
        odds = {
            name: [on_picture(engine, Line.odds, rgb) for rgb in pictures]
            for name, engine in self.networks.items()
            if everyone or name in self.weights
        }
        odds[ENSEMBLE] = [
            sum(float(weight) * odds[name][index] for name, weight in self.weights.items())
            for index in range(len(pictures))
        ]
        return {name: [p.argmax(0).astype(np.uint8) for p in each] for name, each in odds.items()}

    def scores(self, maps: Sequence[np.ndarray]) -> dict[str, float | None]:
        masks = (example.mask for example in self.examples)
        scores = score(zip(maps, masks, strict=True), self.pixel_size_m)
        return {name: scores[name] for name in _IOU}

    def restored(
        self, engine: Engine, noise: float = 0, before: Callable[[np.ndarray], np.ndarray] = np.copy
    ) -> list[np.ndarray]:
        rng, degradation = np.random.default_rng(0), Degradation(noise=noise)
        coarse = (degradation.apply(before(each.rgb), SCALE, rng) for each in self.examples)
        return [on_picture(engine, Line.pixels, rgb) for rgb in coarse]

    def _truth(self) -> Maps:
        return {name: [getattr(e, name) for e in self.examples] for name in ("rgb", "mask")}

    def compare_networks(self) -> None:
        """Table 3 and Figure 5."""
        maps = self.maps([example.rgb for example in self.examples], everyone=True)
        output.table(self.out / "networks", {name: self.scores(m) for name, m in maps.items()})
        output.pictures(self.out / "networks", self._truth() | maps)

    def compare_upscalers(self) -> None:
        """Tables 1 and 2, and Figures 3 and 4."""
        shaken, rows = Degradation(motion_px=1.5, motion_angle=0.5, noise=2), {}
        matched = [example.matched() for example in self.examples]
        for name, engine in self.upscalers.items():
            clean, other = (fidelity_on(matched, engine, each) for each in (None, shaken))
            rows[name] = {key: clean[key] for key in ("psnr", "ssim")}
            rows[name] |= {f"{key}, with motion and noise": other[key] for key in ("psnr", "ssim")}
        output.table(self.out / "upscalers", rows)
        pictures = {"sharp": [example.rgb for example in self.examples]}
        pictures |= {name: self.restored(engine) for name, engine in self.upscalers.items()}
        output.pictures(
            self.out / "upscalers",
            {n: [p[:160, :160] for p in each] for n, each in pictures.items()},
        )
        maps = {name: self.maps(each)[ENSEMBLE] for name, each in pictures.items()}
        output.table(self.out / "after-upscaling", {n: self.scores(m) for n, m in maps.items()})
        output.pictures(self.out / "after-upscaling", self._truth() | maps)

    def _series(self, name: str, across: str, series: Mapping[str, Sequence[np.ndarray]]) -> None:
        maps = {level: self.maps(pictures) for level, pictures in series.items()}
        rows = {
            level: {network: self.scores(each)["miou"] for network, each in by_network.items()}
            for level, by_network in maps.items()
        }
        output.curves(self.out / name, rows, across)
        shown = {level: by_network[ENSEMBLE] for level, by_network in maps.items()}
        output.pictures(self.out / f"{name}-maps", self._truth() | shown)

    def magnification(self, engines: Mapping[int, Engine]) -> None:
        """Figures 6 and 7. The networks get each result as it is, at its own pixel size."""
        series = {f"{scale}x": self.restored(engine) for scale, engine in engines.items()}
        self._series("magnification", "Magnification", series)

    def blur(self, engine: Engine) -> None:
        """Figure 8. The paper gives only the kernels' sizes, so sigma is OpenCV's for each."""
        series = {
            str(size): self.restored(
                engine, 0, lambda rgb, k=size: cv2.GaussianBlur(rgb, (k, k), 0)
            )
            for size in (11, 15, 21, 25)
        }
        self._series("blur", "Gaussian kernel, in sharp pixels", series)

    def noise(self, engine: Engine) -> None:
        """Figure 9."""
        series = {str(sigma): self.restored(engine, sigma) for sigma in range(1, 6)}
        self._series("noise", "Sigma of the noise, of 255", series)
