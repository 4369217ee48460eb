# Where jaq's own definitions would silently give other results than jq's, or are missing.

def join_as_text($separator): join($separator);
def join($separator): map(if . == null then "" end) | join_as_text($separator);

def IN(values): . as $wanted | any(values; . == $wanted);
def IN(source; values): any(source | IN(values); .);

# From the back, since each removal moves the elements after it.
def delpaths($paths):
  . as $root
  | def counted_from_the_front:
      reduce .[] as $key ([];
        . as $parent
        | . + [$key | if isnumber and . < 0 then . + ($root | getpath($parent) | length) end]);
    def exists:
      .[-1] as $key
      | .[:-1] as $parent
      | $root
      | getpath($parent)
      | if isarray and ($key | isnumber) then 0 <= $key and $key < length else . != null end;
    reduce ($paths | map(counted_from_the_front | select(exists)) | unique | reverse[]) as $path
      (.; getpath($path) |= empty);
