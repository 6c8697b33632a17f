//! A B+tree that is larger than its budget, read from two threads. Each node is a page that they share.
//!
//! `cargo run --release --example btree`

use pagestore::{BufferManager, Grant, PAGE_SIZE, Result, SharedPage};

type Value = [u64; 15];

/// A key and its value. In an inner node, that is the least key under a child, and the child's number.
type Entry = [u64; 16];

/// The first entry of a page holds the number of the others, which are in the order of their keys.
const CAPACITY: usize = PAGE_SIZE / size_of::<Entry>() - 1;

struct BTree {
    pages: BufferManager,
    nodes: Vec<SharedPage>,
    root: usize,
    /// The level of the root. Leaves are on level 0.
    height: u64,
    /// Each of two readers pins one node. Pinning a third would be this tree's error, and no other job's.
    _grant: Grant,
}

impl BTree {
    fn new(pages: &BufferManager) -> Result<Self> {
        let grant = pages.grant(2 * PAGE_SIZE)?;
        let mut tree = Self { pages: grant.pages(), nodes: Vec::new(), root: 0, height: 0, _grant: grant };
        tree.root = tree.add_node(0, &[])?;
        Ok(tree)
    }

    fn get(&self, key: u64) -> Result<Option<Value>> {
        let mut node = self.root;
        for _ in 0..self.height {
            node = child_for(entries(self.nodes[node].read()?.as_slice()), key);
        }
        let leaf = self.nodes[node].read()?;
        let entries = entries(leaf.as_slice());
        let found = entries.binary_search_by_key(&key, |entry| entry[0]).ok();
        Ok(found.map(|at| std::array::from_fn(|word| entries[at][word + 1])))
    }

    /// Adds a key that is not in the tree yet.
    fn insert(&mut self, key: u64, value: Value) -> Result<()> {
        let entry = std::array::from_fn(|word| if word == 0 { key } else { value[word - 1] });
        if let Some(sibling) = self.insert_under(self.root, self.height, entry)? {
            self.root = self.add_node(self.height + 1, &[link(0, self.root), sibling])?;
            self.height += 1;
        }
        Ok(())
    }

    /// If the node splits, returns the entry that its parent needs for the new half.
    fn insert_under(&mut self, node: usize, level: u64, mut entry: Entry) -> Result<Option<Entry>> {
        if level > 0 {
            // No guard is held on the way down, so the height of the tree costs no memory.
            let child = child_for(entries(self.nodes[node].read()?.as_slice()), entry[0]);
            let Some(sibling) = self.insert_under(child, level - 1, entry)? else { return Ok(None) };
            entry = sibling;
        }
        let mut page = self.nodes[node].write()?;
        let (header, slots) = page.as_mut_slice::<Entry>().split_at_mut(1);
        let len = header[0][0] as usize;
        let at = slots[..len].partition_point(|other| other[0] < entry[0]);
        slots.copy_within(at..len, at + 1);
        slots[at] = entry;
        header[0][0] += 1;
        if len + 1 < CAPACITY {
            return Ok(None);
        }
        let upper_half = slots[CAPACITY / 2..].to_vec();
        header[0][0] = CAPACITY as u64 / 2;
        drop(page);
        Ok(Some(link(upper_half[0][0], self.add_node(level, &upper_half)?)))
    }

    fn add_node(&mut self, level: u64, entries: &[Entry]) -> Result<usize> {
        let mut page = self.pages.allocate()?;
        page.write(0, entries.len() as u64);
        page.write_slice(size_of::<Entry>(), entries);
        let node = page.unpin().into_shared();
        if level > 0 {
            // Every lookup passes through inner nodes. Leaves have no hint, so they are evicted first.
            node.set_next_use(1);
        }
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }
}

fn entries(page: &[Entry]) -> &[Entry] {
    &page[1..][..page[0][0] as usize]
}

fn link(least_key: u64, node: usize) -> Entry {
    let mut entry = Entry::default();
    entry[..2].copy_from_slice(&[least_key, node as u64]);
    entry
}

fn child_for(entries: &[Entry], key: u64) -> usize {
    entries[entries.partition_point(|entry| entry[0] <= key) - 1][1] as usize
}

fn main() -> Result<()> {
    const KEYS: u64 = 200_000;
    const LOOKUPS: u64 = 2000;
    let pages = BufferManager::builder().memory(4 << 20).build()?;
    let mut tree = BTree::new(&pages)?;
    // The keys are the even numbers. They come a thousand at a time, from all over their range.
    for number in (0..KEYS).map(|at| (at / 1000 * 37_000 + at % 1000) % KEYS) {
        tree.insert(2 * number, [number * number; 15])?;
    }

    let reads_before = pages.stats().page_reads;
    let look_up = |first: u64| {
        (first..first + LOOKUPS).map(|at| at * 104_729 % (2 * KEYS)).try_for_each(|key| -> Result<()> {
            assert_eq!(tree.get(key)?, (key % 2 == 0).then_some([key * key / 4; 15]));
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| look_up(LOOKUPS));
        look_up(0).and(other.join().unwrap())
    })?;

    // The inner nodes have stayed in memory, so a lookup reads at most its leaf.
    let reads = pages.stats().page_reads - reads_before;
    assert!(tree.height == 2 && (LOOKUPS..=2 * LOOKUPS).contains(&reads));
    let mib = (tree.nodes.len() * PAGE_SIZE) >> 20;
    println!("{} lookups in a tree of {mib} MiB, on a budget of 4 MiB, read {reads} pages", 2 * LOOKUPS);
    Ok(())
}
