"""Tables of points and of colours, as people save them."""

import numpy as np
import pytest
from helpers import assert_cells, raster

from xdrain._geo.features import names_beside
from xdrain._geo.grid import Grid
from xdrain._io.features.reading import read_features


@pytest.fixture
def read(tmp_path):
    def saved_and_read(text, encoding="utf-8", crs=32633, measured=None):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        grid = Grid.of(raster(np.zeros((2, 2)), crs=crs, origin=(10, 50)))
        points, measures = read_features(str(tmp_path / "a.csv"), grid, measured)
        return measures.tolist() if measured else points

    return saved_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["", "# Gauges\r\n", "Übersicht\r\n"])
def test_names_come_out_right(read, encoding, title):
    for name in ("Mühle", "Besançon", "Å", "Œuf à 5 €", "km²", "½°", "007"):
        points = read(f"{title}name\tx\ty\r\n{name}\t1\t2\r\n", encoding)
        assert points["name"].tolist() == [name]


def test_a_comment_that_lists_the_columns_is_not_the_header(read):
    points = read("# columns: id, lon, lat\nid,lon,lat\n007,11,49\n")
    assert points["id"].tolist() == ["007"]


@pytest.mark.parametrize(
    ("header", "crs", "expected"),
    [
        ("X (m),Y (m)", 32633, 32633),
        ("POINT_X,POINT_Y", 32633, 32633),
        ("xcoord,ycoord", 32633, 32633),
        ("# x,y", 32633, 32633),
        ("Easting [ft],northing_ft", 2263, 2263),
        ("X (deg),Y (deg)", 4269, 4269),
        ("Longitude [°],Latitude [°]", 32633, 4326),
        ("Lon (°E),Lat (°N)", 32633, 4326),
        ("decimalLongitude,lat_dd", 32633, 4326),
        ("X,Y,Easting,Northing", 32633, 32633),
        ("lon,lat,POINT_X,POINT_Y", 32633, 4326),
        ("X (m),Y (m),x_error,y_error", 32633, 32633),
    ],
)
def test_headings(read, header, crs, expected):
    points = read(f"{header}\n11,49\n", crs=crs)
    assert points.crs == expected
    assert_cells(points.get_coordinates().values, [[11, 49]])


@pytest.mark.parametrize(
    ("header", "crs", "cause"),
    [
        ("X (km),Y (km)", 32633, "says 'km', but its CRS is in metres"),
        ("x_ft,y_ft", 32633, "says 'ft'"),
        ("X (°),Y (°)", 32633, "says '°'"),
        ("X (m),Y (m)", 2263, "units of 0.3048 m"),
        ("X (m),Y (m)", 4326, "in degrees"),
        ("Lon (°W),Lat (°N)", 32633, "degrees east and north"),
        ("Lon (rad),Lat (rad)", 32633, "says 'rad'"),
        ("x,y,X", 32633, "'x' and 'X' .* same axis"),
        ("X (m),Y (m),POINT_X", 32633, "same axis"),
    ],
)
def test_unclear_headings_are_refused(read, header, crs, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"{header}\n11,49\n", crs=crs)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('x,y,name\n1,2,Ford\n3,4,"Mill\n5,6,Weir\n', 3),
        ('x,y,name\n3,4,"Mill\n5,6,"Weir"\n', 2),
        ('x,y,name\n3,4,"Mill\n5,6,Weir"\n7,8,Ford\n', 2),
        ('Title\nname;x;y\n"Mill;3,5;4,5\nWeir";5;6\n', 3),
        ('x,y,name,note\n3,4,"Mill\n5,6,Weir,pipe of 6"\n', 2),
        ('x,y,"name\n3,4,Mill"\n5,6,Weir\n', 1),
        ('"name,x,y\nMill,3,4\n', 1),
        ('name,x,y\n"Mill" race,3,4\n', 2),
        ('x,y,name\n3,4,"Mill\n' + "5,6,Weir\n" * 20_000, 2),
    ],
    ids=range(9),
)
def test_an_unclosed_quote_is_refused_with_its_line(read, text, line):
    with pytest.raises(ValueError, match=f"line {line} of .* quote that is not closed"):
        read(text)


def test_quotes_that_are_meant(read):
    points = read(
        '"A" title\n,"Gauge\nname",x,y\n0,"Mill, 1990,\nmoved", 1,2\n1,6" pipe,3,4\n2,"""A""",5,6'
    )
    assert points["Gauge\nname"].tolist() == ["Mill, 1990,\nmoved", '6" pipe', '"A"']
    assert points["column_1"].tolist() == ["0", "1", "2"]
    assert points.geometry.x.tolist() == [1, 3, 5]


def test_numbers(read):
    texts = "1234,5", "1,2345E3", "0,125", "12,375", "", "NA"
    text = "x;y;Area (m2)\n" + "".join(f"1;2;{text}\n" for text in texts)
    assert_cells(
        np.array(read(text, measured="area")), [1234.5, 1234.5, 0.125, 12.375, np.nan, np.nan]
    )
    assert read("x;y\n11,125;49,250", crs=4326).geometry.x[0] == 11.125


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\nx;y;area\n\n1;2;30,400", "area in line 4 .* '30,400'"),
        ("x;y;area\n1,5;2;30.400", "area in line 2 .* '30.400'"),
        ("x;y;area\n400.305;3.499.605;9", "x in line 2 .* '400.305'"),
        ("x;y;area\n1;2;30.400", "two ways: write 30400 or 30.4000"),
        ('x,y,area\n1.5,2,"30,400"', "two ways: write 30400 or 30,4000"),
        ("x;y;area\n1;2;1,5\n1;2;2.5\n1;2;30.400", "area in line 4 .* two ways"),
        *((f"x;y;area\n1;2;{n}", "area in line 2 .* plain") for n in ("1.234,5", "1 234", "1'234")),
        ("x;y;area\nnan;2;9", "x in line 2 .* 'nan'"),
        ("x;y;area\n1;2;1,234,5", "area in line 2"),
        ("id;x;y;area\na;1;2;9\nb;3;4;9\nTotal;;;18", "x in line 4 .* remove the row"),
        ("x;y;area;area\n1;2;3;4", "more than one column 'area'"),
        ("x;y;size\n1;2;3", "no column 'area': it has x, y, size"),
    ],
)
def test_unclear_numbers_are_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, measured="area")


def test_a_new_name_takes_no_other_columns():
    names = names_beside(["value"], ["Value", "value_original", "id", "ID", 3])
    assert names == ["Value_original_original", "value_original", "id", "ID_original", 3]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_colour_file_from_windows(tmp_path, encoding):
    text = "# Höhe\r\n0 0,0,1\r\n10,255,0,0,255,5 - 10,5\r\n"
    (tmp_path / "ramp.txt").write_bytes(text.encode(encoding))
    colours = raster([[0, 10]]).hydro.color_relief(tmp_path / "ramp.txt")
    assert_cells(colours[:, 0].T, [[0, 0, 1, 255], [255, 0, 0, 255]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("9 0,5 0 1", "with a point"),
        ("9;0;0,5;1", "with a point"),
        ('"9,5",255,0,0', "with a point"),
        ("9,5, 255, 0, 0", "with a point"),
        ("1.009,5 255 0 0", "with a point"),
        ("9 1 1 0", "from 0 to 1"),
        ("9 1.0 0.0 0.0 1.0", "from 0 to 1"),
        ("9 255 0 0 1", "from 0 to 1"),
        ("#DIV/0!,255,0,0", "not a height"),
    ],
)
def test_an_unclear_colour_is_refused_with_its_line(tmp_path, line, cause):
    (tmp_path / "ramp.txt").write_text(f"0 0 0 0\n{line}\n20 white\nnv 255 255 255 0\n")
    with pytest.raises(ValueError, match=f"line 2 .*{cause}"):
        raster([[0, 10]]).hydro.color_relief(tmp_path / "ramp.txt")
