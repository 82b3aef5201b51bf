"""`python -m panorama_hdr`, which is how torchrun starts the command."""

from panorama_hdr.cli import main

if __name__ == "__main__":
    main()
