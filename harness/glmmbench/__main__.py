"""`python -m glmmbench`."""

from glmmbench.cli import main

if __name__ == "__main__":
    main()
