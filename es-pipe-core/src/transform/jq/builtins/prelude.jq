# The standard filters that are simplest to say in the language. Each may use those above it.

def error(message): message | error;
def first: .[0];
def last: .[-1];
def nth($at): .[$at];
def nth($count; results):
  if $count >= 0 then first(skip($count; results)) else error("nth doesn't support negative indices") end;

def nulls: select(type == "null");
def booleans: select(type == "boolean");
def numbers: select(type == "number");
def strings: select(type == "string");
def arrays: select(type == "array");
def objects: select(type == "object");
def values: select(type != "null");
def iterables: select(type == "array" or type == "object");
def scalars: select(type != "array" and type != "object");
def finites: select(isfinite);
def normals: select(isnormal);

# Each of these loops ends in its call, and so takes no stack.
def repeat(result): result, repeat(result);
def until(done; step): if done then . else step | until(done; step) end;
def while(test; step): if test then ., (step | while(test; step)) else empty end;
def recurse(step): ., (step | recurse(step));
def recurse(step; test): ., (step | if test then recurse(step; test) else empty end);

def isempty(results): [first(results)] == [];
def any(results; test): first(results | select(test) | true) // false;
def all(results; test): any(results; test | not) | not;
def any(test): any(.[]; test);
def all(test): all(.[]; test);
def any: any(.);
def all: all(.);
def IN(candidates): any(candidates == .; .);
def IN(wanted; candidates): any(wanted == candidates; .);
def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1:][0];

def add(terms): reduce terms as $term (null; . + $term);
def map_values(change): .[] |= change;
def with_entries(change): to_entries | map(change) | from_entries;
def walk(change):
  if type == "array" then map(walk(change)) elif type == "object" then .[] |= walk(change) end | change;
def transpose: . as $rows | [range(map(length) | max // 0) as $column | $rows | map(.[$column])];
def combinations:
  if length != 0 then first[] as $head | [$head] + (.[1:] | combinations) else [] end;
def combinations(count): . as $choices | [range(count) | $choices] | combinations;

def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def JOIN($table; rows; key): rows | [., $table[key]];
def JOIN($table; rows; key; combine): JOIN($table; rows; key) | combine;
def JOIN($table; key): [JOIN($table; .[]; key)];

def paths(test): path(.. | select(test)) | select(. != []);
def paths: paths(true);
def pick(parts): . as $whole | reduce path(parts) as $at (null; setpath($at; $whole | getpath($at)));

def tostream:
  def events($at):
    if (type == "array" or type == "object") and length > 0
    then keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($at + [$key])), [$at + $keys[-1:]]
    else [$at, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .is_whole then {} end
    | if ($event | length) == 2
      then .is_whole = ($event[0] | length == 0) | setpath(["value"] + $event[0]; $event[1])
      else .is_whole = ($event[0] | length == 1) end;
    select(.is_whole).value);
def truncate_stream(events):
  . as $levels | null | events | select((.[0] | length) > $levels) | .[0] |= .[$levels:];

def trimstr($end): ltrimstr($end) | rtrimstr($end);
def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def fromdateiso8601: strptime("%Y-%m-%dT%H:%M:%SZ") | mktime;
def todate: todateiso8601;
def fromdate: fromdateiso8601;
def debug(messages): ([messages | debug] | empty), .;
