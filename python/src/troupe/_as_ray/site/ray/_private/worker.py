from types import SimpleNamespace

import troupe


class _Worker:
    @property
    def connected(self) -> bool:
        return troupe.is_initialized()

    @property
    def gcs_client(self) -> SimpleNamespace:
        return SimpleNamespace(address=troupe.get_runtime_context().gcs_address)


global_worker = _Worker()
