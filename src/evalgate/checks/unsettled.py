"""Words that make a number a bound, an end of a range, or something that the text denies."""

import re

_REACH = 60  # characters on either side of the number
_AMOUNT = r"(?<![0-9.,])[0-9][0-9.,]*"
_BEFORE = re.compile(
    rf"""(?:
      # Denied
      (?:\b(?:(?:can)?not|never|nor)|n't)
        (?:\ (?:be|equals?|have|costs?|takes?|come|to|exactly|quite|even|about|possibly
            |(?:think|believe)(?:\ that)?\ (?:it's|(?:it|the\ answer)\ is)))*
      |\b(?:anything\ but|except|instead\ of|(?:other|rather)\ than)
      # A bound
      |\b(?:at\ (?:the\ )?(?:very\ )?(?:least|most|minimum|maximum)|upwards\ of|in\ excess\ of
        |(?:less|fewer|more|greater|higher|lower|larger|smaller|bigger|longer|shorter|older|younger)
          \ than(?:\ or\ equal\ to)?
        |(?<!left\ )over|under|above|below|exceed(?:s|ing)?|up\ to|a\ (?:minimum|maximum)\ of
        |(?<!the\ )(?:minimum|maximum|(?-i:max|MAX))|^max)
        (?:\ (?:about|around|just|USD|EUR|GBP))?
      |至少|最多|至多|大于|小于|超过|不是
      # A range, or one of two
      |\bbetween\ \S+(?:\ \w+)?\ and
      |(?:(?:^|:|\b(?:rang\w+|\w+where|var(?:y|ies)|is|be|takes?|costs?))\ *from\ +
        |(?<!from\ )(?<!from\ \ ))
        {_AMOUNT}\ +(?:to|through)
      |[0-9]\ *,?\ or\ +\w\ *=|[0-9](?:\ [a-z]+)?,?\ or(?:\ (?:maybe|perhaps|possibly))
      |[0-9]\ out\ of
    )[ *]*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
# These end in a bound's words, and give one number.
_REACHED = re.compile(
    r"""\b(?:
      (?:add|summ?|total|count|c[oa]me?|go|went|move?|increase?|r[io]se?|fill)(?:e?s|e?d|ing)?
        (?:\ (?:it|them|this|that|these|all)){0,2}\ up\ to
      |(?:round|bring|brought)\w*(?:\ [\w.']*\w){0,5}\ up\ to
      |(?:hand|turn|carr[yi]|roll)(?:e?s|ed|ing)?\ over
      |(?:reach|attain|ha[sv])\w*\ a\ \w+mum\ of
      # The fewest that will do, or the most that can be had
      |(?:(?:need|require)[sd]?|needed|(?:must|(?:needs?|ha[sd]|have)\ to)\ (?!be\b|have\b)\w+)
        \ (?:at\ least|a\ minimum\ of)
      |(?:can|could)\ (?!be\b|take\b|cost\b)\w+\ (?:at\ most|a\ maximum\ of)
    )[ *]*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
# 4 days or 5 days, 4 days to 5 days
_OF_THE_SAME = re.compile(rf"(?<!from )(?<!from  ){_AMOUNT} ([a-z]+),? (?:or|to)[ *]*\Z")
_AFTER = re.compile(
    r"""\+(?!\ ?[-+(0-9])|\w{0,2}(?:以上|以下)
    |(?:\ ?[a-z]+)?[*,\ (]+
      (?:or\ (?:more|less|fewer|greater|higher|lower|above|below|over|under|older|younger|longer)\b
        (?!\ (?:precisely|exactly|simply|specifically))
      |(?:at\ (?:the\ )?(?:least|most|minimum|maximum)|and\ (?:up|above|over|under|below)
        |max|maximum|minimum)[*)\ ]*(?:[.!;\n]|\Z))
    |[*\ ]+is(?:\ (?:wrong|incorrect)\b|(?:n't|\ not)\ (?:correct|right|the\ (?:\w+\ )?answer))""",
    re.IGNORECASE | re.VERBOSE,
)


def is_unsettled(before: str, after: str) -> bool:
    """Tell whether the text on either side of a number says that it is not the very amount."""
    before, after = before[-_REACH:], after[:_REACH]
    if _AFTER.match(after) or (_BEFORE.search(before) and not _REACHED.search(before)):
        return True
    unit = _OF_THE_SAME.search(before)
    return bool(unit and after.lstrip("* ").startswith(unit[1]))
