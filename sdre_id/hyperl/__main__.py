"""python -m sdre_id.hyperl"""

from .cli import main

if __name__ == "__main__":
    main()
