"""``python -m bayesclf``."""

from bayesclf._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
