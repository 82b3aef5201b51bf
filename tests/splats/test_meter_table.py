import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mono_hdr_gs import InputError
from panorama_hdr.files.meter_table import read_meter_table

CLEAN = "x,y,z,nx,ny,nz,lux\n-0.702,1.247,2,0,1,0,229.7\n"


def read(tmp_path, text):
    path = tmp_path / "meters.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_meter_table(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", ").upper(),
        "Office, lux readings\n\n" + CLEAN.replace("\n", "\n,,,,,,\n"),
        'note,lux,nz,ny,nx,z,y,x\n"by the door, left",2.297e2,0,1,0,2,1.247,−0.702',
    ],
)
def test_spreadsheet_forms_read_like_the_clean_file(tmp_path, text):
    (reading,) = read(tmp_path, text)
    assert (reading.position, reading.normal, reading.lux) == ((-0.702, 1.247, 2), (0, 1, 0), 229.7)


def test_a_reading_by_photo(tmp_path):
    (reading,) = read(tmp_path, "Photo;Lux\nsalle à manger.jpg;12,5\n")
    assert (reading.photo, reading.lux) == ("salle à manger.jpg", 12.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z,lux\n1,2,3,4", "no header"),
        ("photo,lux\n", "0 readings"),
        ("photo,lux\na.jpg,nan", "line 2: lux must be a number"),
        (CLEAN + "#DIV/0!,1,2,0,1,0,5", "line 3: x must be a number"),
        ("photo,lux\na.jpg,-3", "above zero"),
        ("photo,lux\na.jpg,1,234", "more values"),
        ('photo,lux\na.jpg,"1,234"', "thousands"),
        ("photo;lux\na.jpg;1.234", "thousands"),
        ("photo;lux\na.jpg;1.234\nb.jpg;7,5", "thousands"),
        ("photo,lux,lux\na.jpg,1,2", "twice"),
        (CLEAN.replace("0,1,0", "0,0,0"), "no direction"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        pytest.param(CLEAN * 30_000, "limit", id="too long"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@settings(derandomize=True, max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text(',;\t\n\r"#.-e90 luxphoto\0٣') | st.text(max_size=3))
def test_any_edit_gives_sound_readings_or_a_message(tmp_path, start, length, insert):
    try:
        readings = read(tmp_path, CLEAN[:start] + insert + CLEAN[start + length :])
    except InputError as error:
        assert "meters.csv" in str(error)
    else:
        assert all(0 < reading.lux < float("inf") and (reading.photo or any(reading.normal)) for reading in readings)
