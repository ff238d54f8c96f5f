"""Seeded random devices, classes and claims, for the tests against real control planes."""

from dashboard.demo import devices as d

NIC = "nic.example.com"
FEATURE_GATES = "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true"
_GPU = f"device.attributes['{d.NVIDIA}']"
_ROOT = "resource.kubernetes.io/pcieRoot"
_MODELS = {
    "NVIDIA A100-SXM4-40GB": ("40Gi", "8.0.0"),
    "NVIDIA H100 80GB HBM3": ("80Gi", "9.0.0"),
    "NVIDIA L4": ("23034Mi", "8.9.0-rc.1"),
}
_TAINT = {"key": "example.com/unhealthy", "value": "ecc", "effect": "NoSchedule"}
SELECTORS = (
    f"{_GPU}.productName == 'NVIDIA H100 80GB HBM3'",
    f"{_GPU}['productName'] != 'NVIDIA L4'",
    f"{_GPU}.productName.lowerAscii().matches('^.*[ah]100.*$')",
    f"{_GPU}.productName in ['NVIDIA L4', 'NVIDIA A100-SXM4-40GB']",
    f"['A100', 'L4'].exists(model, {_GPU}.productName.contains(model))",
    f"device.capacity['{d.NVIDIA}'].memory.compareTo(quantity('40Gi')) >= 0",
    f"device.capacity['{d.NVIDIA}'].memory.isLessThan(quantity('43G'))",
    f"device.capacity['{d.NVIDIA}'].memory == quantity('81920Mi') || {_GPU}.index % 2 == 1",
    f"{_GPU}.cudaComputeCapability.isGreaterThan(semver('8.0.0'))",
    f"{_GPU}.cudaComputeCapability.compareTo(semver('8.9.0')) < 0",
    f"{_GPU}.cudaComputeCapability.major() == 8 && {_GPU}.index < 3",
    f"cel.bind(gpu, {_GPU}, gpu.numa == 0 ? gpu.index > 0 : gpu.productName.startsWith('NVIDIA A'))",
    f"has({_GPU}.nvlink) && {_GPU}.nvlink",
    f"!('nvlink' in {_GPU}) || !{_GPU}.nvlink",
    f"{_GPU}.nvlink || {_GPU}.index >= 0",  # The right side gets past a missing attribute.
    "!has(device.attributes['other.example.com'].numa)",
    f"{_GPU}.uuid.endsWith('1') || size({_GPU}.productName) < 10",
)


class RandomDevices:
    """The names of its classes begin with `prefix`."""

    def __init__(self, rng, prefix):
        self.rng = rng
        self.gpu, self.mig, self.nic = (f"{prefix}-{name}" for name in ("gpu", "mig", "nic"))
        self.resource = f"{prefix}.example.com/gpu"

    def chance(self, probability):
        return self.rng.random() < probability

    def classes(self):
        of_type = f"device.driver == '{d.NVIDIA}' && {_GPU}.type == "
        return [
            d.device_class(self.gpu, f"{of_type}'gpu'", extendedResourceName=self.resource),
            d.device_class(self.mig, f"device.driver == '{d.NVIDIA}'", f"{_GPU}.type == 'mig'"),
            d.device_class(self.nic, f"device.driver == '{NIC}'"),
        ]

    def slices(self, node, sizes=(1, 2, 4, 4, 8)):
        rng = self.rng
        product, count = rng.choice(list(_MODELS)), rng.choice(sizes)
        memory, capability = _MODELS[product]
        devices = []
        for index in range(count):
            attributes = {"index": index, "numa": 2 * index // count, "uuid": f"GPU-{node}-{index}"}
            attributes |= {"productName": product, "cudaComputeCapability": {"version": capability}}
            attributes |= {_ROOT: f"pci0000:0{index // 2}"} | ({"nvlink": index < 4} if "100" in product else {})
            if self.chance(0.1):
                devices += [d.device(f"gpu-{index}-mig-{n}", "10Gi", type="mig", **attributes) for n in range(2)]
            else:
                taints = {"taints": [_TAINT]} if self.chance(0.06) else {}
                devices.append(d.device(f"gpu-{index}", memory, type="gpu", **attributes) | taints)
        slices = [d.resource_slice(node, devices)]
        if self.chance(0.6):
            nics = [d.device(f"nic-{n}", **{_ROOT: f"pci0000:0{rng.randrange(3)}"}) for n in range(rng.randint(1, 3))]
            slices.append(d.resource_slice(node, nics, NIC))
        return slices

    def spec(self, counts=(1, 1, 1, 2, 2, 3, 4), plain=0.3):
        """`plain` is the share that only ask for some GPUs."""
        rng = self.rng

        def gpus(*, may_be_all=True):
            count = None if may_be_all and self.chance(0.12) else rng.choice(counts)
            tolerations = [{"key": _TAINT["key"], "operator": "Exists"}] if self.chance(0.15) else []
            selectors = rng.sample(SELECTORS, rng.choice([0, 1, 1, 2]))
            return d.wanted(count, *selectors, of=self.gpu, tolerations=tolerations)

        def some():
            return gpus(may_be_all=False)

        if self.chance(plain):
            return d.claim_spec(d.wanted(rng.choice(counts), of=self.gpu))
        numa, mig = {"matchAttribute": f"{d.NVIDIA}/numa"}, d.wanted(rng.randint(1, 2), of=self.mig)
        shapes = (
            lambda: d.claim_spec(gpus()),
            lambda: d.claim_spec(gpus()),
            lambda: d.claim_spec(some(), gpus()),
            lambda: d.claim_spec([gpus(), some()]),
            lambda: d.claim_spec([mig, some(), some()], d.wanted(of=self.gpu)),
            lambda: d.claim_spec(some(), constraints=[rng.choice([numa, {"matchAttribute": f"{d.NVIDIA}/nvlink"}])]),
            lambda: d.claim_spec(some(), d.wanted(of=self.nic), constraints=[{"matchAttribute": _ROOT}]),
            lambda: d.claim_spec([some(), mig], some(), constraints=[numa | {"requests": ["r0/s0", "r1"]}]),
        )
        return rng.choice(shapes)()
