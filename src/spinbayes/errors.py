"""The error that users are meant to read."""


class UserError(ValueError):
    """A fault in options, files or training that the user can put right. The command line shows no traceback.

    >>> Categorical().as_targets(torch.tensor([0, 5]), n_outputs=3)
    Traceback (most recent call last):
    spinbayes.errors.UserError: expected labels from 0 to 2, since the network has 3 outputs, and got 5
    """


def one_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
