"""The training code behind `make fit`, which writes `humdex/fitted`. It is not part of the wheel."""
