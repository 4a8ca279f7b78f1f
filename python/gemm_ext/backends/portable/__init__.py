"""What the wgpu and Metal back ends share: everything but the calls to their API and the kernels' text.

`algorithms` tells the planner which kernels there are. `products` and `copies` turn a request into a
`Program` of dispatches, without touching a device. `backend` runs programs through a `Driver`.
"""
