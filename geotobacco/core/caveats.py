"""What a map of classes must not be used for. It travels in the files that are made from it."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from geotobacco.core.errors import Refusal

#: The name of its tag in a class raster, and of its column in the layer of seen ground.
CAVEATS = "geotobacco_caveats"


class Caveats(BaseModel, frozen=True):
    #: Why a kind of job cannot be done from it.
    unfit: dict[str, str] = {}

    @classmethod
    def parse(cls, text: str | None, path: Path) -> "Caveats":
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError as error:
            raise Refusal(f"The {CAVEATS} in {path} are damaged. Run `segment` again.") from error

    def check(self, job: str) -> None:
        if job in self.unfit:
            raise Refusal(f"This map will not do for a {job} job. {self.unfit[job]}")
