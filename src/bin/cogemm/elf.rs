//! What a program or library defines and needs, read from its file without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::{DF_1_PIE, DT_FLAGS_1, DT_NEEDED, ET_DYN, SHT_DYNSYM, SHT_SYMTAB, STB_LOCAL, Sym64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadCache, StringTable};

use crate::CommandFault;
use crate::drop_in::DropIn;

/// Symbols that only one family of MPI libraries has.
pub const FAMILIES: [(&str, &str); 2] = [("ompi_mpi_comm_world", "Open MPI"), ("MPIR_Dup_fn", "MPICH")];
pub const MPI: &str = "PMPI_Init";
pub const BLAS: &str = "dgemm_";
/// Stands for every symbol of libcogemm and of the crate.
pub const COGEMM: &str = "cogemm";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElfKind {
    Program,
    StaticProgram,
    SharedObject,
}

/// Of the symbols, only those named above are kept, and routines of ScaLAPACK and COSMA as [`DropIn::of`] spells them.
pub struct Elf {
    pub path: PathBuf,
    pub kind: ElfKind,
    pub is_privileged: bool,
    /// The libraries that it names itself.
    pub needed: Vec<String>,
    pub defined: BTreeSet<String>,
    /// Of those defined, the ones that other files can use.
    pub exported: BTreeSet<String>,
    /// Those that it uses through the loader, so that a preloaded library can replace them. It may define them too.
    pub bound_late: BTreeSet<String>,
    /// Routines whose spellings are all one function, as in a drop-in and in no ScaLAPACK or COSMA.
    aliased: BTreeSet<String>,
}

/// The name under which `symbol` is kept.
fn kept(symbol: &[u8]) -> Option<String> {
    let symbol = str::from_utf8(symbol).ok()?;
    if [MPI, BLAS, FAMILIES[0].0, FAMILIES[1].0].contains(&symbol) {
        return Some(symbol.into());
    }
    if symbol.starts_with("cogemm_") || symbol.starts_with("_ZN6cogemm") {
        return Some(COGEMM.into());
    }
    if symbol.len() > "smultiply_using_layout".len() {
        return None;
    }
    let in_c = symbol.strip_prefix('C').filter(|name| name.starts_with('p') && name.ends_with("mr2d"));
    let name = in_c.unwrap_or(symbol).to_ascii_lowercase();
    let routine = name.strip_suffix('_').unwrap_or(&name);
    // Whether it is one of ScaLAPACK's other routines shows later, from the library that defines it.
    let may_be_scalapacks = (in_c.is_some() || name.ends_with('_'))
        && routine.strip_prefix('p').is_some_and(|rest| rest.starts_with(['s', 'd', 'c', 'z']));
    (may_be_scalapacks || DropIn::of(routine).is_some()).then(|| routine.into())
}

/// The file that a shell would run for `program`.
pub fn which(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

type Header = object::elf::FileHeader64<Endianness>;

/// An open file. It reads only the parts that are asked for, since a library may have hundreds of megabytes.
struct Reader<'a> {
    data: &'a ReadCache<File>,
    header: &'a Header,
    endian: Endianness,
    sections: SectionTable<'a, Header, &'a ReadCache<File>>,
}

impl<'a> Reader<'a> {
    fn new(data: &'a ReadCache<File>) -> Result<Self, CommandFault> {
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        Ok(Reader { data, header, endian, sections: header.sections(endian, data)? })
    }

    /// Reads the whole table at once; the cache would make one system call for each name.
    fn strings(&self, section: object::SectionIndex) -> Result<StringTable<'a>, CommandFault> {
        let bytes = self.sections.section(section)?.data(self.endian, self.data)?;
        Ok(StringTable::new(bytes, 0, bytes.len() as u64))
    }

    /// The libraries that it needs, and whether it is marked as a position-independent program.
    fn dynamic(&self) -> Result<(Vec<String>, bool), CommandFault> {
        let Some((entries, strings)) = self.sections.dynamic(self.endian, self.data)? else {
            return Ok((Vec::new(), false));
        };
        let strings = self.strings(strings)?;
        let values = |tag| {
            entries
                .iter()
                .filter(move |entry| entry.tag32(self.endian) == Some(tag))
                .map(|entry| entry.d_val(self.endian))
        };
        let needed = values(DT_NEEDED).filter_map(|offset| strings.get(offset as u32).ok());
        let is_pie = values(DT_FLAGS_1).any(|flags| flags & u64::from(DF_1_PIE) != 0);
        Ok((needed.map(|name| String::from_utf8_lossy(name).into()).collect(), is_pie))
    }

    /// The kept symbols of one table, by their index.
    fn symbols(&self, table: u32) -> Result<BTreeMap<usize, ElfSymbol<'a>>, CommandFault> {
        let table = self.sections.symbols(self.endian, self.data, table)?;
        if table.is_empty() {
            return Ok(BTreeMap::new());
        }
        let strings = self.strings(table.string_section())?;
        let symbols = table.iter().enumerate().filter_map(|(index, entry)| {
            let spelling = entry.name(self.endian, strings).ok()?;
            Some((index, ElfSymbol { name: kept(spelling)?, spelling, entry }))
        });
        Ok(symbols.collect())
    }

    /// The indices of the symbols whose addresses the loader fills in.
    fn relocated(&self) -> Result<BTreeSet<usize>, CommandFault> {
        let mut indices = BTreeSet::new();
        for section in self.sections.iter() {
            if let Some((entries, table)) = section.rela(self.endian, self.data)?
                && self.sections.section(table).is_ok_and(|table| table.sh_type(self.endian) == SHT_DYNSYM)
            {
                indices.extend(entries.iter().map(|entry| entry.r_sym(self.endian, false) as usize));
            }
        }
        Ok(indices)
    }
}

struct ElfSymbol<'a> {
    name: String,
    spelling: &'a [u8],
    entry: &'a Sym64<Endianness>,
}

/// [`Elf::needed`] alone, which is cheap enough for every rank of a job to read.
pub fn needed(path: &Path) -> Result<Vec<String>, CommandFault> {
    Ok(Reader::new(&ReadCache::new(File::open(path)?))?.dynamic()?.0)
}

impl Elf {
    pub fn read(path: &Path) -> Result<Elf, CommandFault> {
        let file = File::open(path)?;
        let is_privileged = file.metadata()?.mode() & 0o6000 != 0;
        let data = ReadCache::new(file);
        let reader = Reader::new(&data)?;
        let endian = reader.endian;
        let (needed, is_pie) = reader.dynamic()?;
        let segments = reader.header.program_headers(endian, &data)?;
        let kind = match segments.iter().any(|segment| segment.p_type.get(endian) == object::elf::PT_INTERP) {
            true => ElfKind::Program,
            false if reader.header.e_type(endian) == ET_DYN && !is_pie => ElfKind::SharedObject,
            false => ElfKind::StaticProgram,
        };

        let (dynamic, linked) = (reader.symbols(SHT_DYNSYM)?, reader.symbols(SHT_SYMTAB)?);
        let is_defined = |symbol: &&ElfSymbol| !symbol.entry.is_undefined(endian);
        let name = |symbol: &ElfSymbol| symbol.name.clone();
        let definitions: Vec<&ElfSymbol> = dynamic.values().chain(linked.values()).filter(is_defined).collect();
        let exported = dynamic.values().filter(is_defined).filter(|symbol| symbol.entry.st_bind() != STB_LOCAL);
        let exported: BTreeSet<String> = exported.map(name).collect();
        let relocated = if exported.is_empty() { BTreeSet::new() } else { reader.relocated()? };
        let bound_late = dynamic.iter().filter(|(index, symbol)| !is_defined(symbol) || relocated.contains(index));

        let addresses: BTreeMap<&[u8], u64> =
            definitions.iter().map(|symbol| (symbol.spelling, symbol.entry.st_value(endian))).collect();
        let defined: BTreeSet<String> = definitions.iter().copied().map(name).collect();
        let aliased = defined.iter().filter(|name| {
            let address = |spelling: String| addresses.get((spelling + "_").as_bytes());
            address(name.to_string()).is_some_and(|lower| address(name.to_uppercase()) == Some(lower))
        });
        Ok(Elf {
            path: path.into(),
            kind,
            is_privileged,
            needed,
            aliased: aliased.cloned().collect(),
            defined,
            exported,
            bound_late: bound_late.map(|(_, symbol)| name(symbol)).collect(),
        })
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Whether it is libcogemm or a drop-in.
    pub fn is_ours(&self) -> bool {
        self.file_name().starts_with("libcogemm")
    }

    pub fn uses_cogemm(&self) -> bool {
        self.defined.contains(COGEMM) || self.bound_late.contains(COGEMM)
    }

    /// Whether it defines `routine` as a drop-in does, also if it was linked with a static one.
    pub fn forwards(&self, routine: &str) -> bool {
        self.defined.contains(routine) && (self.is_ours() || self.uses_cogemm() && self.aliased.contains(routine))
    }

    /// Its first routine of `drop_in`.
    pub fn defines(&self, drop_in: DropIn) -> Option<&str> {
        self.defined.iter().map(String::as_str).find(|routine| DropIn::of(routine) == Some(drop_in))
    }
}
