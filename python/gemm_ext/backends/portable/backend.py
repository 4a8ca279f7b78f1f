"""The back end's protocol, on top of a driver."""

from gemm_ext.backends.portable import copies, products
from gemm_ext.backends.portable.driver import Driver, Program
from gemm_ext.backends.portable.pool import Lease, Pool
from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Device
from gemm_ext.launch import Launch
from gemm_ext.layout import Layout
from gemm_ext.view import HostArray, View, layout_of


class PortableBackend:
    def __init__(self, device: Device, driver: Driver) -> None:
        self.device = device
        self.driver = driver
        self._pool = Pool(driver, device.buffer_limit, device.working_memory)

    def empty(self, layout: Layout) -> View:
        lease = self._lease(layout.nbytes)
        return View(lease, lease.address, *layout)

    def upload(self, source: HostArray, dtype: DType) -> View:
        layout = Layout.dense(source.shape, dtype)
        lease = self._lease(layout.nbytes, for_host=True)
        self.driver.write(lease.buffer, source, dtype)
        return View(lease, lease.address, *layout)

    def download(self, source: View, target: HostArray) -> Pending:
        finish = self.driver.read(
            source.buffer.buffer, _offset(source) * source.dtype.itemsize, source.dtype, target
        )

        def finish_and_let_go(_held: View = source) -> None:
            """A driver may read the buffer itself, so it must not be handed out again until then."""
            finish()

        return finish_and_let_go

    def multiply(self, launch: Launch, a: View, b: View, c: View) -> None:
        self._run(products.program(launch, (_offset(a), _offset(b), _offset(c))), a, b, c)

    def copy(self, source: View, target: View, conjugate: bool = False) -> None:
        if source.buffer is target.buffer:
            # WebGPU refuses to bind one buffer both to read and to write.
            spare = self.empty(Layout.dense(source.shape, source.dtype))
            self.copy(source, spare)
            source = spare
        offsets = _offset(target), _offset(source)
        self._run(
            Program((copies.dispatch(layout_of(source), layout_of(target), offsets, conjugate),)),
            target,
            source,
        )

    def fence(self) -> Pending:
        return self.driver.fence()

    def wait(self) -> None:
        self.driver.wait()

    def release_memory(self) -> None:
        self._pool.release()

    def _run(self, program: Program, *arrays: View) -> None:
        leases = [*(x.buffer for x in arrays), *map(self._lease, program.scratch)]
        self.driver.run(program.dispatches, [x.buffer for x in leases])

    def _lease(self, nbytes: int, for_host: bool = False) -> Lease:
        if nbytes > self.device.buffer_limit:
            raise MemoryError(
                f"an array of {nbytes} bytes cannot be kept on {self.device.name}, whose buffers end at "
                f"{self.device.buffer_limit} bytes; pass NumPy arrays, which are multiplied in blocks"
            )
        return self._pool.lease(nbytes, for_host)


def _offset(view: View) -> int:
    """In entries, from the start of its buffer."""
    lease: Lease = view.buffer
    return (view.address - lease.address) // view.dtype.itemsize
