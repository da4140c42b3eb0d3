"""The earlier name of ``python -m normplugin.native.build``."""

from normplugin.native.build import main

if __name__ == "__main__":
    main()
