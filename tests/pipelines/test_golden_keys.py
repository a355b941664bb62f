"""Ledgers and models store these keys. If one changes, raise `KEY_VERSION` and then write the new values here."""

import hashlib

import pytest

from pipelines.languages.catalogue import LANGUAGES
from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.parsing.sketches import sketch_of
from tests.support import outcomes

# Each has a loop, a branch, a call, a string, a number and a redacted literal.
SOURCES = {
    "python": '''@cached
def total(items: list[int], *, rate=0.5) -> float:
    """Adds the items."""
    password = "hunter2!x"
    for item in items:
        if item > LIMIT and not self.done:
            log(f"big {item}", [x for x in items], password)
    return sum(items) * rate
''',
    "java": """class A { /** Adds the items. */ @Deprecated public <T> int total(List<T> items) throws Failure {
  String password = "hunter2!x"; int sum = 0;
  for (T item : items) { if (item != null && sum < 0x1F) sum += this.size(item, 'c', x -> x, password); }
  return sum; } }""",
    "go": """package p
// total adds the items.
func (s *Store) total(items ...int) (sum int, err error) {
  password := "hunter2!x"
  for _, item := range items { if item > 1.5 { defer s.log(`big`, []int{item}, password) } }
  return sum, nil
}
""",
    "javascript": """/** Adds the items. */
export async function total({items}, rate = 0.5) {
  const password = "hunter2!x";
  for (const item of items) { if (item?.size > 1) await log(`big ${item}`, /a+/, x => x, password); }
  return new Sum(...items);
}""",
    "typescript": """/** Adds the items. */
export function total<T>(items: readonly T[], rate?: number): number {
  const password: string = "hunter2!x";
  for (const item of items) { if (item! > 1) log(`big ${item}`, item as any, password); }
  return rate ?? 0;
}""",
    "php": """<?php class A { /** Adds the items. */
  public static function total(array $items, ?int $rate = null): int {
  $password = "hunter2!x";
  foreach ($items as $key => $item) { if ($item > 1) { $this->log("big $item", self::LIMIT, $password); } }
  return count($items); } }""",
    "ruby": """# Adds the items.
def total(items, rate: 0.5, &block)
  password = "hunter2!x"
  items.each { |item| log("big #{item}", :size, @done, password) if item > LIMIT }
  items.sum * rate
end
""",
    "rust": """/// Adds the items.
#[inline]
pub fn total<'a, T: Size>(items: &'a [T]) -> Result<u32, Error> {
    let password = "hunter2!x";
    for item in items { if let Some(size) = item.size()? { println!("big {}", size + 1); } }
    Ok(Sum::new(password).map(|x| x * 2))
}""",
    "csharp": """class A {
  /// <summary>Adds the items.</summary>
  [Pure] public async Task<int> total<T>(IList<T> items, int? rate = null) {
  var password = "hunter2!x";
  foreach (var item in items) { if (item is not null) await Log($"big {item}", x => x, 1.5, password); }
  return rate ?? items.Count; } }""",
    "cpp": """/// Adds the items.
template <typename T> int Store::total(const std::vector<T>& items) const {
  const char* password = "hunter2!x";
  for (auto& item : items) { if (item->size > 1u) std::cout << log('c', [&](int x) { return x; }, password); }
  return static_cast<int>(items.size());
}""",
    "c": """/** Adds the items. */
static int total(const struct item *items, size_t count) {
  const char *password = "hunter2!x";
  for (size_t i = 0; i < count; i++) { if (items[i].size > 1u) log_to(stderr, 'c', "big", password); }
  return (int) sizeof(*items);
}""",
    "scala": """object A { /** Adds the items. */
  def total[T](items: List[T], rate: Int = 1): Int = {
  val password = "hunter2!x"
  for (item <- items) { if (item != null) log(s"big $item", 1.5, x => x, password) }
  items.size * rate
} }
""",
    "kotlin": """/** Adds the items. */
suspend fun <T> total(items: List<T>, rate: Int? = null): Int {
  val password = "hunter2!x"
  for (item in items) {
    if (item != null) log("big $item", 1.5, password) { it }
  }
  return rate ?: items.size
}
""",
}
# For key version 2: the exact key, the near key and a hash of the sketch.
GOLDEN = {
    "python": ("78ff8583ac546c9c", "1a6ab9d67294ac8a", "74b687756b8048f7"),
    "java": ("55098bdafc2a6dda", "3c593948a53c1232", "4bce3b38d9e00914"),
    "go": ("38b1bd4520e479d1", "0195fdadb8b35026", "ca1a6f3ff9e4bd1e"),
    "javascript": ("56219c4f05e3f11a", "0236d05e379faa40", "e5a5e15c6c1a4195"),
    "typescript": ("1802e444dc9d302d", "2d6d13e6fc5dc285", "9501bbe7b8bbdf54"),
    "php": ("4ce0941704eed4ce", "5ba19cbe5a43d2a8", "d7232995a5281fd2"),
    "ruby": ("00e11f7b0812a41d", "4292d453f55b0f02", "4bf97147c1aa7321"),
    "rust": ("0c3db72614ce833f", "0bb3e205e609ae2d", "ebc889dd16980763"),
    "csharp": ("2263e9b3f63d16aa", "70a51cb1f878db51", "e5f0db68f666acf3"),
    "cpp": ("02d11e69b77cf0d8", "058f4a4ad5c233cd", "1abd7b7083a3bcf5"),
    "c": ("7c667935d99a5136", "2b25f0d196f5f3ae", "5c5e99d69bc14be8"),
    "scala": ("4ddb3046cce596d4", "6a79f134097b5bc2", "b9127b4452f0173a"),
    "kotlin": ("25abbfe5256c1302", "75254c94155514a8", "19bf78948b6c5637"),
}


def keys_of(language):
    row = outcomes(language, SOURCES[language])["total"]
    sketch = hashlib.sha256(sketch_of(row["code"], row["reference"])).hexdigest()[:16]
    return f"{row['exact_key']:016x}", f"{row['near_key']:016x}", sketch


@pytest.mark.parametrize("language", LANGUAGES)
def test_keys_change_only_with_their_version(language):
    assert (KEY_VERSION, keys_of(language)) == (2, GOLDEN[language])
