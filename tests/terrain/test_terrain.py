"""Local measures, against gdaldem and closed forms, and colours."""

import matplotlib
import numpy as np
import pytest
import xarray as xr
from helpers import assert_cells, assert_same, dems, floats, no_computing, raster
from hypothesis import given
from scipy import ndimage

import xdrain

CELLS = [(2, 2), (2, 5)]


def surface(height, dx=2, dy=2, side=41):
    """A function of x and y about the middle cell, with the distance from that cell."""
    x, y = np.meshgrid(*(step * (np.arange(side) - side // 2) for step in (dx, -dy)))
    return raster(height(x, y) * 1.0, dx, dy), np.hypot(x, y)


@pytest.mark.parametrize("options", [{"engine": "in_memory"}, {"tile_size": 100}])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("slope", xdrain.slope),
        ("aspect", xdrain.aspect),
        ("hillshade", xdrain.hillshade),
        ("TPI", xdrain.tpi),
        ("TRI", xdrain.tri),
        ("TRI_wilson", lambda dem, **options: dem.hydro.tri("wilson", **options)),
        ("roughness", xdrain.roughness),
    ],
)
def test_agreement_with_gdaldem(data, name, call, options):
    dem = xdrain.open_dem(data / "gdaldem/dem.tif")
    inner = ndimage.binary_erosion(dem.notnull().values, np.ones((3, 3)))
    ours, theirs = call(dem, **options).values, xdrain.open_dem(data / f"gdaldem/{name}.tif").values
    assert inner.sum() > 70_000
    np.testing.assert_allclose(ours[inner], theirs[inner], rtol=0, atol=1e-4)


@pytest.mark.parametrize(("dx", "dy"), CELLS)
@pytest.mark.parametrize(("p", "q"), [(0.3, 0.4), (-2, 0.1), (0, -1), (1e-4, -1e-4), (-30, -40)])
def test_a_plane_to_its_edges(dx, dy, p, q):
    dem, _ = surface(lambda x, y: 5000 + p * x + q * y, dx, dy, 9)
    dem[:, 4] = np.nan
    valid = dem.notnull().values

    def assert_everywhere(result, value, atol=0):
        assert_cells(result.notnull(), valid)
        np.testing.assert_allclose(result.values[valid], value, rtol=1e-6, atol=atol)

    assert_everywhere(dem.hydro.slope(), np.degrees(np.arctan(np.hypot(p, q))))
    assert_everywhere(dem.hydro.aspect(), np.degrees(np.arctan2(-p, -q)) % 360, 1e-6)
    for kind in ("profile", "plan", "total"):
        assert_everywhere(dem.hydro.curvature(kind), 0, 1e-6)
    for kind in ("positive", "negative"):
        assert_everywhere(dem.hydro.openness(kind, 3), 90)
    assert_cells(dem.hydro.hillshade() > 0, valid)
    assert np.unique(dem.hydro.hillshade()).size == 2


@pytest.mark.parametrize(("dx", "dy"), CELLS)
def test_sky_view_of_a_plane(dx, dy):
    dem, _ = surface(lambda x, y: 0.3 * x + 0.4 * y, dx, dy)
    # The hidden lune is the slope's share of 180 degrees; eight rays come close to that.
    np.testing.assert_allclose(
        dem.hydro.sky_view_factor()[1:-1, 1:-1], 1 - np.arctan(0.5) / np.pi, atol=0.02
    )


@pytest.mark.parametrize(("dx", "dy"), CELLS)
def test_a_cone(dx, dy):
    pit, r = surface(lambda x, y: 0.75 * np.hypot(x, y), dx, dy, 161)
    angle = np.degrees(np.arctan(0.75))
    assert pit.hydro.openness()[80, 80] == pytest.approx(90 - angle)
    assert pit.hydro.openness("negative")[80, 80] == pytest.approx(90 + angle)
    assert (-pit).hydro.openness()[80, 80] == pytest.approx(90 + angle)
    assert pit.hydro.sky_view_factor()[80, 80] == pytest.approx(1 - 0.6)
    assert (-pit).hydro.sky_view_factor()[80, 80] == 1
    far = (r > 100) & (r < 150)
    np.testing.assert_allclose((-pit).hydro.curvature("plan").values[far], 1 / r[far], rtol=3e-3)
    np.testing.assert_allclose((-pit).hydro.curvature().values[far], 0.75 / r[far], rtol=3e-3)
    np.testing.assert_allclose(pit.hydro.curvature("profile").values[far], 0, atol=1e-5)


@pytest.mark.parametrize(("dx", "dy"), CELLS)
def test_a_paraboloid(dx, dy):
    a = 0.01
    dome, r = surface(lambda x, y: -a * (x**2 + y**2), dx, dy)
    inner = np.pad(np.ones((39, 39), bool), 1) & (r > 0)
    for kind, expected in (
        ("total", 4 * a),
        ("plan", 1 / r[inner]),
        ("profile", 2 * a / (1 + (2 * a * r[inner]) ** 2) ** 1.5),
    ):
        np.testing.assert_allclose(dome.hydro.curvature(kind).values[inner], expected, rtol=1e-6)
    in_feet = (dome / 0.3048).assign_attrs(units="ft")
    assert in_feet.hydro.curvature()[9, 9] == pytest.approx(4 * a)


def test_the_horizon_of_a_bowl_is_as_far_as_the_rays_reach():
    bowl, _ = surface(lambda x, y: 0.01 * (x**2 + y**2))
    angles = np.arctan(0.01 * 2 * np.array([10, 7 * 2**0.5]))
    assert bowl.hydro.openness()[20, 20] == pytest.approx(90 - np.degrees(angles).mean())
    assert bowl.hydro.sky_view_factor()[20, 20] == pytest.approx(1 - np.sin(angles).mean())


@given(dems())
def test_tpi_and_that_every_valid_cell_has_a_value(dem):
    z = floats(dem)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(z, 2, constant_values=np.nan), (5, 5))
    others = np.maximum(np.isfinite(windows).sum((2, 3)) - 1, 1)
    expected = np.nansum(z[..., None, None] - windows, (2, 3)) / others + z * 0
    np.testing.assert_allclose(dem.hydro.tpi(2), expected, atol=1e-4)
    for call in ("slope", "curvature", "tri", "roughness", "openness", "sky_view_factor"):
        assert_cells(np.isfinite(getattr(dem.hydro, call)()), np.isfinite(z))
    assert_cells(dem.hydro.hillshade() > 0, np.isfinite(z))


def rising(step):
    return np.tile(step * np.arange(4), (4, 1))


@pytest.mark.parametrize(
    "dem",
    [
        raster(rising(1.55), 1 / 3600, crs=4326, origin=(0, 60)),
        raster(rising(5.013), 100, crs=3857, origin=(0, 8_399_738)),
        raster(rising(3.28084), 10, units="ft"),
        raster(rising(3), 30, crs=3089),
        raster(rising(0.9144), 30, crs=3089, units="m"),
    ],
    ids=["degrees", "web-mercator", "heights-in-feet", "all-in-feet", "only-crs-in-feet"],
)
def test_units_need_no_scale(dem, tiling):
    np.testing.assert_allclose(dem.hydro.slope(), 5.71, atol=0.005)


def test_an_explicit_z_factor_wins():
    dem = raster(rising(1), units="fathom")
    assert dem.hydro.slope(z_factor=1)[0, 0] == pytest.approx(45)
    with pytest.raises(ValueError, match=r"'fathom' is unknown.*z_factor"):
        dem.hydro.slope()


def test_a_plane_faces_south_either_way_up(tiling):
    dem = raster(-rising(1).T)
    assert (dem.hydro.aspect() == 180).all()
    assert (dem[::-1].hydro.aspect() == 180).all()
    assert (dem * 0).hydro.aspect().isnull().all()


def test_both_ways_to_a_halo_give_the_same():
    dem = xdrain.synthetic_dem(100)

    def overlaps(result):
        return any(name.startswith("overlap") for name in result.data.dask.layers)

    retained, parked = (dem.hydro.openness(tile_size=25, cache=c) for c in ("retain", "disk"))
    assert (overlaps(retained), overlaps(parked)) == (True, False)
    assert_same(retained, parked)


HEIGHTS = raster([[0, 100, 150, 200, 400, np.nan]])
COLOURS = [
    [0, 0, 255, 255],
    [0, 0, 255, 255],
    [50, 100, 128, 192],
    [100, 200, 0, 128],
    [255, 255, 255, 255],
    [1, 2, 3, 0],
]


@pytest.mark.parametrize(
    "text",
    [
        "100 0 0 255\n200 100 200 0 128\n400 255 255 255\nnv 1 2 3 0\n",
        "\ufeff# höhe\r\n100%\twhite\r\n50 %\t100\t200\t0\t128\r\n\r\n25% Blue # sea\r\n"
        "NV\t1\t2\t3\t0",
        "nv,1,2,3,0\n1e2, 0, 0, 255,\n200.0;100;200;0;128\n400 255:255:255\n",
        "# QGIS\nINTERPOLATION:INTERPOLATED\n100,0,0,255,255,low land\n"
        "200,100,200,0,128,200 m\n400,255,255,255,255,400.0\nnv #01020300\n",
    ],
)
def test_a_colour_file_as_people_type_it(tmp_path, text, tiling):
    (tmp_path / "ramp.txt").write_bytes(text.encode())
    assert_cells(HEIGHTS.hydro.color_relief(tmp_path / "ramp.txt")[:, 0].T, COLOURS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 0 0\n100,5 255 0 0", "line 2 .* with a point"),
        ("high 0 0 0", "line 1 .* 'high' is not a height"),
        ("0 300 0 0", "'300 0 0' is not a colour"),
        ("0 0.5 0.5 0.5", "is not a colour"),
        ("0 mauve", "'mauve' is not a colour"),
        ("0 0 0 0 100 255 255 255", "is not a colour"),
        ("# nothing", "no stops"),
    ],
)
def test_an_unclear_colour_file_is_refused(tmp_path, text, cause):
    (tmp_path / "ramp.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        HEIGHTS.hydro.color_relief(str(tmp_path / "ramp.txt"))


def test_stops_and_colormaps(tmp_path):
    stops = [
        (100, (0.0, 0.0, 1.0)),
        ("50%", (100, 200, 0, 128)),
        (400, "#FFFFFF"),
        ("nv", (1, 2, 3, 0)),
    ]
    assert_cells(HEIGHTS.hydro.color_relief(stops)[:, 0].T, COLOURS)
    for colormap in ("gray", matplotlib.colormaps["gray"]):
        grey = HEIGHTS.hydro.color_relief(colormap)
        assert_cells(grey[0, 0], [0, 64, 96, 128, 255, 0])
        assert_cells(grey[3, 0], [255] * 5 + [0])
    ds = xdrain.synthetic_dem(20).to_dataset().hydro.color_relief()
    ds.hydro.to_zarr(tmp_path / "a.zarr")
    assert_cells(xr.open_zarr(tmp_path / "a.zarr").color_relief, ds.color_relief)
    assert ds.color_relief.rio.crs == 3035


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dem: dem.hydro.tpi(0), "radius must be"),
        (lambda dem: dem.hydro.openness(radius=5000), "at most 1000"),
        (lambda dem: dem.hydro.curvature("mean"), "kind must be"),
        (lambda dem: dem.hydro.hillshade(altitude=100), "altitude must be"),
        (lambda dem: dem.hydro.slope(0), "z_factor must be"),
        (lambda dem: dem.hydro.color_relief("terrian"), "neither a file nor"),
        (lambda dem: dem.hydro.color_relief([1, 2]), "pairs"),
    ],
)
def test_a_mistake_is_named_before_any_work(call, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        call(HEIGHTS.chunk())
