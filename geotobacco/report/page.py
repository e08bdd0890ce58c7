"""Reports are single HTML files that need no network."""

from pathlib import Path

import jinja2


def write_page(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template(template).render(values)
    path.write_text(page, encoding="utf-8", errors="replace")
