"""Write each lesson as two notebooks: one with blanks for students, and one with the solutions.

Usage: python examples/course/notebooks.py FOLDER
"""

import argparse
import re
from pathlib import Path

import jupytext

from sdre_id import storage

LESSONS = sorted(Path(__file__).parent.glob("[0-9]*.py"))
SOLUTION = re.compile(r"# BEGIN SOLUTION.*?# END SOLUTION", re.DOTALL)
BLANK = 'raise NotImplementedError("Replace this line by your solution.")'
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook(lesson, *, solved):
    """Return the lesson as a notebook, with or without its solutions and answers."""
    book = jupytext.reads(lesson.read_text(encoding="utf-8"), "py:percent")
    book.metadata = {"kernelspec": KERNEL}
    if not solved:
        book.cells = [cell for cell in book.cells if "answer" not in cell.metadata.get("tags", ())]
        for cell in book.cells:
            cell.source = SOLUTION.sub(BLANK, cell.source)
    return book


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="gets the folders students and solutions")
    folder = parser.parse_args().folder
    for name, solved in ("students", False), ("solutions", True):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for lesson in LESSONS:
            path = folder / name / f"{lesson.stem}.ipynb"
            if path.exists():  # someone may have worked in it
                print(f"Kept {path}. Delete it to get a new one.")
                continue
            with storage.atomic(path) as scratch:
                jupytext.write(notebook(lesson, solved=solved), scratch)
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
