"""A user's program, for mypy --strict. There an `ignore` that silences nothing is itself an error.

A value is shown to have a type, and not Any, by assigning it where it does not fit.
"""

import numpy as np

import tensorcompat as tc

x = tc.ones(1, 1, 4, dtype="float32")

tc.pad(x, (1, 1), mode="reflect")
tc.pad(x, (1, 1), mode="refect")  # type: ignore[arg-type]
tc.stft(x, 4, pad_mode="refect")  # type: ignore[arg-type]
tc.interpolate(x, 8, mode="nearest-exact")
tc.interpolate(x, 8, mode="cubic")  # type: ignore[arg-type]
tc.gelu(x, "tahn")  # type: ignore[arg-type]
tc.div(x, 2, rounding_mode="flor")  # type: ignore[arg-type]
tc.conv1d(x, x, padding="same")
tc.conv1d(x, x, padding="sam")  # type: ignore[arg-type]
tc.mse_loss(x, x, reduction="none")
tc.mse_loss(x, x, reduction="men")  # type: ignore[arg-type]
tc.cross_entropy(x, x, reduction="men")  # type: ignore[arg-type]
tc.softmax(x, dim="last")  # type: ignore[arg-type]
tc.nn.Conv2d(1, 1, 3, padding="valid", padding_mode="circular")
tc.nn.Conv2d(1, 1, 3, padding_mode="zero")  # type: ignore[arg-type]
tc.nn.ConvTranspose2d(1, 1, 3, padding_mode="reflect")  # type: ignore[arg-type]
tc.nn.Linear(2, 3, bais=False)  # type: ignore[call-arg]

tc.astype(x, np.float32)
tc.astype(x, np.dtype("int64"))
tc.astype(x, float)
tc.astype(x, x.dtype)
tc.astype(x, tc.dtype_of(x))
tc.astype(x, "flaot32")  # type: ignore[arg-type]
tc.zeros(2, dtype="flaot32")  # type: ignore[arg-type]
tc.asarray([1], dtype="flaot32")  # type: ignore[arg-type]
tc.sum(x, dtype=32)  # type: ignore[arg-type]
tc.nn.Linear(2, 3, dtype="flaot32")  # type: ignore[arg-type]

tc.to_numpy(x).tolist()
tc.to_numpy(x).to_list()  # type: ignore[attr-defined]
tc.to_numpy(np.ones(2)).to_list()  # type: ignore[attr-defined]
tc.to_numpy({"x": x}).items()
first, second = tc.to_numpy((x, x))

net = tc.nn.build(tc.nn.Linear(4, 2), "numpy")
tc.to_numpy(net.eval()(x) + net.bias)
net.train("eval")  # type: ignore[arg-type]
tc.port(net, (x,)).eval(True)  # type: ignore[call-arg]

model = tc.capture(net, (x,))
model.safe("m")  # type: ignore[attr-defined]
training: str = model.build("numpy").training  # type: ignore[assignment]
report = tc.load("m").verify("numpy")
ok: str = report.ok  # type: ignore[assignment]
print(report.output_eror)  # type: ignore[attr-defined]
