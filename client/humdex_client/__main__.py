"""`python -m humdex_client`."""

from humdex_client.main import main

if __name__ == "__main__":
    main()
