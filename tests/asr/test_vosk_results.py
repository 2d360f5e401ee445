import json
from xml.etree import ElementTree

from nnetkit.asr.results import Alternative, Segment, Word
from nnetkit.asr.vosk_results import as_json, as_nlsml, result_fields

WORDS = [Word("네", 0.3, 0.66, 1.0), Word('<"&">', 1, 2, 0.25)]


def test_the_layout_is_that_of_vosk():
    assert as_json(result_fields(Segment(WORDS[:1], 0, 1), with_words=True)) == (
        '{\n  "result" : [{\n      "conf" : 1.000000,\n      "end" : 0.660000,\n'
        '      "start" : 0.300000,\n      "word" : "네"\n    }],\n  "text" : "네"\n}'
    )


def test_words_stay_text():
    segment = Segment(WORDS, 0, 2, [Alternative(WORDS, 12.5)])
    assert json.loads(as_json(result_fields(segment, False, alternatives=1))) == {
        "alternatives": [{"confidence": 12.5, "text": segment.text}]
    }
    assert ElementTree.fromstring(as_nlsml(segment)).findtext("*/instance") == segment.text


def test_joined_segments_have_the_likeliest_pairs_as_alternatives():
    def segment(start, **scores):
        others = [Alternative([Word(text, start, start + 1)], n) for text, n in scores.items()]
        return Segment(others[0].words, start, start + 1, others)

    joined = segment(0, a=5, b=1).followed_by(segment(1, c=5, d=4))
    assert (joined.text, joined.start, joined.end) == ("a c", 0, 2)
    assert [(x.text, x.log_likelihood) for x in joined.alternatives] == [("a c", 10), ("a d", 9)]
